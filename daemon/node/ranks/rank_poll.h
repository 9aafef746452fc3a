/* Polls the ranks, and reports stalls to the hub. stall.h makes the decisions. */
#pragma once

#include "node/ranks/rank_table.h"

/* Makes the poll timer, which runs only while there are ranks. */
void rank_poll_open(void);

/* Stops polling, and empties the rank table. */
void rank_poll_close(void);

/* Makes a new step's polling state. */
void rank_poll_open_step(struct live_step *step);

/* Detaches the step's ranks, and frees its polling state. */
void rank_poll_close_step(struct live_step *step);

/* Starts to poll the tasks of a step that has launched. */
void rank_poll_add_tasks(struct live_step *step);

/* Starts to poll the ranks that have been added to the table. */
void rank_poll_schedule(void);

/* Starts to poll the page that a process has announced at this descriptor. */
void rank_poll_add_page(int pid, int fd);

/* Reads a rank's page, and inspects its process if that is due or a snapshot needs it. */
void rank_poll(struct rank *rank, bool for_snapshot, int64_t now);
