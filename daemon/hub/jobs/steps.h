/* Loads and judges stored steps, and sends commands about them. */
#pragma once

#include "job/verdict.h"
#include "proto/command.h"

/* Loads the step's reports, in node order. */
void steps_load(int64_t key, struct step_reports *reports);

/* Appends the step's verdict, as its owner may see it. */
void steps_verdict(int64_t key, const struct step_reports *reports, struct findings *out);

/* Addresses a command to the report's step, and sends it to the report's node. */
void steps_send_command(const struct step_report *report, struct node_command *command);

/* Asks the step's nodes for the reports that they have deferred. */
void steps_flush(const struct step_reports *reports);
