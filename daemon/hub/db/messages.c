/* The table `told`. Its column `code` holds a message's id. */
#include "hub/db/messages.h"

#include "hub/db/store.h"

struct message_record db_message_record(int64_t key, const char *scope, const char *id)
{
    struct message_record record = {MESSAGE_UNSENT};
    store_each (row, &database, "SELECT recipient, step FROM told WHERE scope = ? AND code = ?",
                TEXT(scope), TEXT(id)) {
        record.state = !row_text(row, 0)           ? MESSAGE_SHOWN
                       : row_number(row, 1) == key ? MESSAGE_SENT
                                                   : MESSAGE_SENT_ELSEWHERE;
        text_set(record.recipient, text_or(row_text(row, 0), ""));
    }
    return record;
}

void db_message_sent(int64_t key, const char *scope, const char *id, const char *recipient)
{
    store_run(&database,
              "INSERT INTO told VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
              " SET recipient = excluded.recipient WHERE recipient IS NOT NULL",
              TEXT(scope), TEXT(id), NUMBER(key), TEXT(recipient));
}

bool db_message_shown(int64_t key, const char *scope, const char *id)
{
    return store_number(&database, 0,
                        "INSERT INTO told VALUES (?, ?, ?, NULL) ON CONFLICT DO UPDATE"
                        " SET recipient = NULL WHERE recipient IS NOT NULL RETURNING 1",
                        TEXT(scope), TEXT(id), NUMBER(key));
}

void db_messages_abandon(int64_t key)
{
    store_run(&database, "DELETE FROM told WHERE step = ? AND recipient IS NOT NULL", NUMBER(key));
}

void db_messages_unfinished(int64_t since, void (*found)(int64_t key))
{
    store_each (row, &database,
                "SELECT step FROM told WHERE recipient IS NOT NULL UNION"
                " SELECT key FROM step WHERE troubled = 1 AND time > ?",
                NUMBER(since))
        found(row_number(row, 0));
}
