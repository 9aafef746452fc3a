/* Replays the history, to find when each node was out of service and why. */
#pragma once

#include "base/map.h"
#include "hub/report/compute.h"

/* A time for which a node was out for one cause. It borrows its texts from the facts. */
struct downtime {
    int64_t from, to;
    int64_t began; /* earlier than `from` if the drain began with another cause */
    const char *code, *reason;
    bool dry_run;
    bool open;     /* the node is still out */
    bool returned; /* it ended without a person */
};

/* A node's downtimes, which do not overlap, the oldest first. The node may have left the cluster.
 */
struct node_downtimes {
    char *name;
    struct downtime *at;
    size_t count;
    int64_t unsure_end; /* when a return or resume of the open one failed, perhaps only in part */
    const struct history_entry *failed_test; /* its last repair test, if that failed */
    UT_hash_handle hh;
};

/* Returns a hash map by name. A downtime that is still open ends at facts->now. */
struct node_downtimes *downtimes_replay(const struct report_facts *facts);

/* The node's downtimes, or NULL. */
struct node_downtimes *downtimes_find(struct node_downtimes *all, const char *name);

/* The downtime that the node is in, or NULL. Accepts NULL. */
struct downtime *downtime_current(const struct node_downtimes *node);

/* Frees the map. */
void downtimes_free(struct node_downtimes *all);
