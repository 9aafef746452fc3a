/* Loads and judges stored steps, and sends commands about them. */
#pragma once

#include "job/verdict.h"

/* Loads the step's reports, in node order. */
void steps_load(int64_t key, struct step_reports *reports);

/* Appends the step's verdict, as its owner may see it. */
void steps_verdict(int64_t key, const struct step_reports *reports, struct findings *out);

/* Drops the findings that the user has been shown, or is shown only on request. */
void steps_keep_unshown(const struct step *step, struct findings *findings);

/* Whether the user has been shown a finding with this code. */
bool steps_was_shown(const struct step *step, const char *code, enum severity severity);

/* Records that. Call it inside a transaction. */
void steps_mark_shown(int64_t key, const struct step *step, const char *code);

/* How often the code in this row of `codes` has been shown since the hub started. */
int64_t steps_shown_count(size_t row);

/* Sets the members by which a node finds the step that a command is about. */
void steps_address(json_object *command, const struct step *step);

/* Sends a command about a step to the node of a report, and takes ownership of it. */
void steps_send_command(const struct step_report *report, const char *type, json_object *command);

/* Asks the step's nodes for the reports that they have deferred. */
void steps_flush(const struct step_reports *reports);
