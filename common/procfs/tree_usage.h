/* The CPU time and memory of a process's descendants, for steps that have no cgroup. */
#pragma once

#include "procfs/cgroup.h"

/* Sums the descendants of `parent`, which does not count itself. The CPU time includes the children
 * that have been reaped. Shared memory counts once, as the most that one process has. A process
 * that has been reparented is missed. Both are -1 if the kernel does not list children, or there
 * are too many. `proc` is an open /proc. */
struct usage_sample tree_usage_read(int proc, int parent);
