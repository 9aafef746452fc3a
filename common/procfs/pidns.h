/* Translates pids between this PID namespace and a job's. `proc` is an open /proc. */
#pragma once

#include "base/base.h"

/* The children of one process that have been looked up. Start it as {0}, and free `at`. */
struct pidns_children {
    struct pidns_child {
        int pid, inner; /* here, and in the parent's namespace */
    } * at;
    size_t count;
};

/* How many namespaces below ours the process is; 0 also if it has gone. */
int pidns_depth(int proc, int pid);

/* The pid by which a process knows itself; `pid` if it has gone. */
int pidns_own_pid(int proc, int pid);

/* Our pid for the child that `parent`, at `depth`, knows as `inner`. If the child has been reaped,
 * returns a pid that no process can have: see pidns_is_unknown. */
int pidns_find_child(int proc, int parent, int depth, int inner, struct pidns_children *known);

/* Whether pidns_find_child made up this pid. */
bool pidns_is_unknown(int64_t pid);
