/* The subcommands, most of them a file each. */
#pragma once

#include "cli/lib/hub.h"
#include "cli/lib/show.h"

/* The rows of the table in main.c. */
extern const struct command check_command, status_command, node_command, history_command,
    evidence_command, why_command, drain_command, resume_command, mute_command, preflight_command,
    untold_command, hunt_command, suspects_command, sweep_command, gate_command, watch_command,
    stacks_command, binding_command, doctor_command, web_command, report_command, inventory_command;

/* Adds "odd_stacks" to the result of `why`, if a running step's progress is not watched. */
void add_odd_stacks(struct invocation *call);

/* Prints the result's "odd_stacks". */
void show_odd_stacks(json_object *result);
