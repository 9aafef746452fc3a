/* Names the jobs that faults hit to one reader. Where Slurm's PrivateData hides jobs, an ordinary
 * user gets only their own, and the others are not even counted. */
#pragma once

#include <sys/types.h>

#include "hub/db/actions.h"
#include "hub/db/hits.h"
#include "proto/hit_jobs.h"

/* Collects hits. Start it as {reader}, and end it with hit_list_finish. */
struct hit_list {
    uid_t reader;
    struct listed_job *jobs; /* a hash map */
};

/* Whether the reader may learn of a job of this owner. */
bool hit_is_visible(int64_t owner, uid_t reader);

/* Adds a hit if the reader may see it. It is a hit_visitor, with the list as its context. */
void hit_list_add(const struct hit *hit, void *list);

/* Adds the hits of the faults that a drain was for, on one of its nodes or on all for NULL. For a
 * requeue, adds its job. */
void hit_list_add_action(struct hit_list *list, const struct action_record *action,
                         const char *node);

/* False for the requeue of a job that the reader may not learn of. */
bool hit_action_is_visible(const struct action_record *action, uid_t reader);

/* Fills in `out` with at most `most` jobs, each once, and frees the list. Affected jobs come first,
 * and then they are in the order of owner and id. */
void hit_list_finish(struct hit_list *list, size_t most, struct hit_jobs *out);
