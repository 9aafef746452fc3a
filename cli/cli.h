/* rollcall, the command: a file for each subcommand, and one table of them in main.c.
 *
 * A subcommand makes one JSON object, with "findings" at its top. That is printed as it is for
 * --json; otherwise `show` prints the rest for a person, and the findings follow.
 */
#pragma once

#include <getopt.h>
#include <stdio.h>

#include "client/call.h"

enum status { STATUS_WELL, STATUS_FAIL, STATUS_WRONG_CALL, STATUS_UNKNOWN };

#define MAX_OPTIONS 12
#define ANY_NUMBER INT32_MAX

struct invocation {
    const struct command *command;
    const char *values[MAX_OPTIONS]; /* by row of `options`; "" for a switch that was given */
    char **arguments;
    int argument_count;
    bool as_json;

    json_object *result;
    enum status status; /* STATUS_FAIL is worked out from the findings */
};

struct command {
    const char *name, *usage, *summary;
    const char *help;                   /* options and examples */
    struct option options[MAX_OPTIONS]; /* name and has_arg alone */
    int least, most;                    /* arguments */
    void (*run)(struct invocation *call);
    void (*show)(const struct invocation *call);
    bool takes_command; /* options after the first argument are that command's own */
};

extern const struct command check_command, status_command, node_command, history_command,
    why_command, drain_command, resume_command, mute_command, preflight_command, untold_command,
    hunt_command, suspects_command, sweep_command, gate_command, watch_command, stacks_command,
    binding_command, doctor_command, web_command;

/* NULL if the option was not given. */
const char *option_value(const struct invocation *call, const char *name);

/* The arguments, joined by commas; NULL if there are none. The caller frees it. */
char *argument_list(const struct invocation *call);

/* Sets the result's "error", and the status. */
PRINTF(3) void cli_fail(struct invocation *call, enum status status, const char *format, ...);

/* Loads the config, or the defaults if it may be absent. False after giving up. */
bool load_config(struct invocation *call, struct config *config, bool required);

/* Makes the hub's reply the result, or gives up. `body` is NULL for a GET. */
void ask_hub(struct invocation *call, const char *target, json_object *body);
void ask_hub_within(struct invocation *call, const char *target, json_object *body,
                    int64_t timeout);

/* A text member, safe for a terminal, or "". Valid for the next few calls. */
const char *json_safe_text(json_object *object, const char *name);

/* Columns as wide as their widest cell. Start it as {.columns = N}. */
struct table {
    size_t columns;
    struct names cells;
};

#define table_row(table, ...) table_add(table, (const char *const[]){__VA_ARGS__})
void table_add(struct table *table, const char *const *cells);

/* Also frees it. */
void table_print(struct table *table, const char *indent);

/* Adds "odd_stacks" to why's result, if a running step's progress is not watched. */
void add_odd_stacks(struct invocation *call);

/* Shared by the subcommands that show the same things. */
void show_checks(json_object *result);
void show_actions(json_object *result, bool with_evidence);
void show_odd_stacks(json_object *result);
const char *node_state(json_object *node);
