/* Delivers each step's verdict to its user, once. */
#pragma once

#include "proto/step_report.h"

/* Prints lines at once, on a node that is not among `silent`. */
void user_messages_print(const struct step_reports *reports, const struct names *silent,
                         const struct buf *lines);

/* Notes that the step has changed. Delivery begins only if it is `troubled`. */
void user_messages_notice(int64_t key, bool troubled);

/* Drops all deliveries. */
void user_messages_close(void);
