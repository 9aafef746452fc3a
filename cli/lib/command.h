/* A subcommand of rollcall: its definition, its options, and how it fails.
 *
 * A subcommand makes one JSON object, with "findings" at its top. That is printed as it is for
 * --json; otherwise `show` prints the rest for a person, and the findings follow.
 */
#pragma once

#include <getopt.h>
#include <stdio.h>

#include "base/text.h"
#include "proto/json.h"

/* The exit statuses. */
enum status { STATUS_OK, STATUS_FAIL, STATUS_USAGE, STATUS_UNKNOWN };

#define MAX_OPTIONS 12
#define ANY_NUMBER INT32_MAX

/* One run of a subcommand. */
struct invocation {
    const struct command *command;
    const char *values[MAX_OPTIONS]; /* by row of `options`; "" for a switch that was given */
    char **arguments;
    int argument_count;
    bool as_json;

    json_object *result;
    enum status status; /* main() sets STATUS_FAIL from the findings */
};

/* A row of the table in main.c. */
struct command {
    const char *name, *usage, *summary;
    const char *help;                   /* options and examples */
    struct option options[MAX_OPTIONS]; /* `val` is the short option's letter, or 0 */
    int least, most;                    /* arguments */
    void (*run)(struct invocation *call);
    void (*show)(const struct invocation *call);
    void (*condense)(struct findings *findings); /* optional: edits them before they are shown */
    bool takes_command; /* options after the first argument are that command's own */
};

/* Fills in the options and arguments, or fails the call. False if help was asked for. */
bool options_parse(struct invocation *call, int argc, char **argv);

/* NULL if the option was not given. */
const char *option_value(const struct invocation *call, const char *name);

/* NULL if there are no arguments. */
const char *argument_first(const struct invocation *call);

/* The arguments, joined by commas; NULL if there are none. The caller frees it. */
char *argument_list(const struct invocation *call);

/* Sets the result's "error", and the status. */
PRINTF(3) void cli_fail(struct invocation *call, enum status status, const char *format, ...);
