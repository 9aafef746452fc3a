/* What Slurm last said about the cluster, and whether it answers. */
#pragma once

#include <sys/types.h>

#include "proto/json.h"

/* The latest view, or NULL before the first. */
json_object *slurm_view(void);

/* Replaces the parts of the view that `parts` has. True if any of them changed. */
bool slurm_view_update(json_object *parts);

/* Why the latest poll failed, or NULL. */
const char *slurm_error(void);

/* Sets that. */
void slurm_set_error(const char *error);

/* Whether Slurm's PrivateData hides "jobs", "nodes" or "events" from the user. */
bool slurm_hides(uid_t uid, const char *subject);

/* Forgets the view and the error. */
void slurm_view_close(void);
