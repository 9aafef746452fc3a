/* Judges where each step's ranks run: from their CPU masks at launch, and later from surveys of
 * their threads. A survey covers all steps at once, since another step's ranks may crowd a rank. */
#pragma once

#include "node/steps/step_table.h"

/* Makes the survey timer. */
void placement_open(void);

/* Cancels a survey that is under way. */
void placement_close(void);

/* Reads the step's allocation and binding options from its MESSAGE_STEP_OPEN. */
void placement_open_step(struct live_step *step, const struct message *open);

/* Frees the step's placement state. */
void placement_close_step(struct live_step *step);

/* Appends the findings on the masks that the step's tasks were launched with. */
void placement_judge_launch(struct live_step *step, struct findings *out);

/* New ranks are starting under this step: surveys it soon, and then at growing intervals. */
void placement_expect_ranks(struct live_step *step);

/* Surveys the step now, for this request of the hub's. */
void placement_survey_now(struct live_step *step, int64_t request);
