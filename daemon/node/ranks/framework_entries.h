/* Carries a step's framework ranks from the worker that finds them into the rank table. There they
 * replace the entry of their task, for as long as one of them runs. */
#pragma once

#include "node/ranks/rank_table.h"

/* In the worker: finds the step's ranks, and prints them. */
void framework_entries_print(int proc, const struct process_tree *tree,
                             const struct live_step *step);

/* Takes the step's ranks from what the worker printed. Returns whether any is new. */
bool framework_entries_take(struct live_step *step, const struct buf *output);

/* Call after each poll. Drops the runs that have ended, and restores the entries of their tasks. */
void framework_entries_expire(int64_t now);
