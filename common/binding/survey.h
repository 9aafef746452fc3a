/* Watches running ranks: which threads are busy, where they may run, and where their memory is. It
 * reads /proc and nothing else, so no rank is stopped or signalled. */
#pragma once

#include "binding/process_tree.h"

/* Finds the busy threads in all of each rank's processes, which takes twice `window`. Set each
 * rank's `pid`; it becomes the process that does most of the rank's work, or 0 if the rank has
 * gone. `orphans` is as for members_find. */
void survey_ranks(const struct machine *machine, const struct process_tree *tree, int64_t window,
                  bool orphans, struct placement *placement);

/* A thread's time on a CPU and in the run queue, in nanoseconds, as in its schedstat. */
struct cpu_time {
    int64_t ran, waited;
};

/* Whether a thread wanted a CPU nearly all the time. A helper thread that is merely starved does
 * not. */
bool survey_is_busy(struct cpu_time spent, int64_t elapsed);

/* Reads a process's numa_maps into its `policy` and `memory`. */
void survey_parse_memory(char *numa_maps, struct placed_rank *rank);
