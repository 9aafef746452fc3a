/* Counts the load of workers that come and go, which do not live long enough for their CPU time to
 * be measured. At each tick of a survey it notes which of them are runnable. */
#pragma once

#include "binding/members.h"

/* How many times a survey looks for them. */
#define TURNOVER_TICKS 9

/* The processes that are followed, and what was seen of them. */
struct turnover;

/* Starts from the node's processes, and those of them that belong to ranks. `proc` is an open /proc
 * that stays open. */
struct turnover *turnover_new(int proc, const struct process_tree *tree,
                              const struct members *members);

/* Finds the ranks' new processes, and notes which are runnable. Call it TURNOVER_TICKS times. */
void turnover_tick(struct turnover *turnover);

/* Whether a process was seen to end. */
bool turnover_saw_exit(const struct turnover *turnover, int pid);

/* Adds to each rank the busy threads that its short-lived processes amount to. */
void turnover_add_busy(struct turnover *turnover, struct placement *placement);

/* Given how many threads were runnable at each tick, returns the tick whose count was reached at
 * three quarters of them. */
size_t turnover_typical_tick(const size_t counts[TURNOVER_TICKS]);

/* Frees it. */
void turnover_free(struct turnover *turnover);
