/* Delivers each step's messages to its user, as delivery/protocol.h describes. */
#pragma once

#include "hub/jobs/job_query.h"

/* Resumes the deliveries that the last run of the hub left unfinished. */
void user_messages_open(void);

/* Notes that the step has changed. A delivery begins only if `may_have_messages`. */
void user_messages_notice(int64_t key, bool may_have_messages);

/* Notes that the step has a hang to show, and that these of its nodes do not answer. */
void user_messages_notice_hang(int64_t key, const struct names *silent);

/* Records that a message has been shown. Call it inside a transaction. */
void user_messages_shown(int64_t key, const struct step *step, const char *id);

/* Keeps those of a judged step's findings that srun is to print, and records them as shown. Call it
 * inside a transaction. */
void user_messages_take(struct queried_step *step);

/* How often the code in this row of `codes` has been shown since the hub started. */
int64_t user_messages_shown_count(size_t row);

/* Drops all deliveries. Their records stay. */
void user_messages_close(void);
