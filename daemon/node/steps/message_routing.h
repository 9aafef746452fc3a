/* Decides whether the hub or this node shows a finding to a step's user.
 *
 * A finding is handed to the hub, which shows it once for all nodes. Until then this node holds
 * back its verdict, so that a step which ends at once can still print it. If the hub does not
 * acknowledge the finding in time, this node shows it. A step with no finding is never held.
 */
#pragma once

#include "node/steps/step_table.h"

/* Makes the hand-over timer. */
void routing_open(void);

/* Frees the timer. */
void routing_close(void);

/* Makes a step's routing state. */
void routing_open_step(struct live_step *step);

/* Frees a step's routing state. */
void routing_close_step(struct live_step *step);

/* Adds findings to the step's report, and owes its slurmstepd a verdict. `hold` waits for the hub
 * even if there are none. */
void routing_announce(struct live_step *step, const struct findings *found, bool hold);

/* Whether the user asked for --rollcall-report, and it can be made at launch. */
bool routing_owes_report(const struct live_step *step);

/* Records that the user has been shown the finding with this code. */
void routing_note_shown(struct live_step *step, const char *code);

/* Releases the held steps whose deadline has passed, or all of them if the hub is down. */
void routing_settle(void);

/* Passes the hub's "say" command on to the step's slurmstepd. */
void routing_handle_say(struct live_step *step, json_object *command);
