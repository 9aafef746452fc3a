/* Prints the parts of a result that several subcommands share. */
#pragma once

#include <stdio.h>

#include "proto/reply_history.h"
#include "proto/reply_status.h"

/* The text made safe for a terminal, or "" for NULL. Valid for the next seven calls. */
const char *safe_text(const char *raw);

/* Prints the result's "checks" as a table. */
void show_checks(json_object *result, FILE *out);

/* Prints the reply's actions, and if asked, whatever evidence their reasons do not state. */
void show_actions(const struct history_reply *reply, bool with_evidence, FILE *out);

/* Prints the reply's nodes as a table, without what its findings or earlier rows state. */
void show_nodes(const struct status_reply *reply, FILE *out);

/* Removes advice that an earlier finding of the same code gave, or that quotes another finding. */
void drop_repeated_advice(struct findings *findings);
