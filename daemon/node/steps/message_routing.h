/* Connects each step's receiver (delivery/receiver.h) to its slurmstepd, the uplink and a timer. */
#pragma once

#include "node/steps/step_table.h"

/* Makes the timer. */
void routing_open(void);

/* Frees the timer. */
void routing_close(void);

/* Sets up the step's receiver from its MESSAGE_STEP_OPEN. */
void routing_open_step(struct live_step *step, const struct message *open);

/* Takes slurmstepd's question after the launch check: see receiver_ask. */
void routing_launched(struct live_step *step, const struct findings *found, bool hold);

/* Takes slurmstepd's question after the first failed task. */
void routing_failed(struct live_step *step, const struct findings *found);

/* Answers the steps whose timeout has passed, or all of them if the hub is down. */
void routing_settle(void);

/* Notes, for the batch script of a rank's job, that an MPI run has begun or has lost a rank.
 * `world` is a digest of the run's name. */
void routing_note_mpirun(const struct live_step *of_rank, int64_t world, bool failed);

/* Tells a script that has exited if its last mpirun has failed, so that its end is held. */
void routing_script_ended(struct live_step *step);

/* Notes that a script's end waits for the hub's decision on requeueing, or ends the wait if the hub
 * is away. */
void routing_script_held(struct live_step *step);
