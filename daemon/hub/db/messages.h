/* The one record of each message to a user: whether it is in flight, or has been shown. A message
 * is known by its id within a scope (see message_scope), and its record is kept as long as its
 * step.
 */
#pragma once

#include "delivery/sender.h"

/* The message's record, as the step with this key sees it. */
struct message_record db_message_record(int64_t key, const char *scope, const char *id);

/* Records that the step has sent the message to `recipient`, unless it has been shown. */
void db_message_sent(int64_t key, const char *scope, const char *id, const char *recipient);

/* Records that the message has been shown. False if that was known already. */
bool db_message_shown(int64_t key, const char *scope, const char *id);

/* Deletes the records of the messages that the step has in flight. */
void db_messages_abandon(int64_t key);

/* Calls `found` for each step that has a message in flight, or went wrong after `since`. */
void db_messages_unfinished(int64_t since, void (*found)(int64_t key));
