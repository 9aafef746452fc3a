/* Samples the pages of each step's ranks, for the timing summary in its report.
 *
 * A step has one sampled world at a time. NCCL's takes the place of MPI's, but only with kernel
 * events: without them its page does not show a wait.
 */
#pragma once

#include "node/ranks/rank_table.h"
#include "proto/command.h"

/* Makes the timer, which runs only while a rank is sampled. */
void wait_sampler_open(void);

/* Frees the timer. */
void wait_sampler_close(void);

/* Begins to sample a rank whose library has started up. */
void wait_sampler_add(const struct rank *rank);

/* Stops sampling a rank, if it is sampled. Its page must still be open. */
void wait_sampler_remove(const struct rank *rank);

/* Updates the summary in the step's report. It sends nothing. */
void wait_sampler_summarize(struct live_step *step);

/* Sends the summaries of a snapshot command's jobs, so that they arrive before its answer. */
void wait_sampler_report(const struct node_command *command);

/* Makes the last summary, and frees the step's counts. */
void wait_sampler_close_step(struct live_step *step);
