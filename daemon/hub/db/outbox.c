#include "hub/db/outbox.h"

#include "base/clock.h"
#include "hub/db/store.h"

void db_outbox_add(const char *channel, json_object *message)
{
    store_run(&database, "INSERT INTO outbox (channel, time, body) VALUES (?, ?, ?)", TEXT(channel),
              NUMBER(clock_wall()), TEXT(json_write(message)));
}

struct outbox_entry db_outbox_first(const char *channel)
{
    store_each (row, &database,
                "SELECT id, time, body FROM outbox WHERE channel = ? ORDER BY id LIMIT 1",
                TEXT(channel))
        return (struct outbox_entry){row_number(row, 0), row_number(row, 1), row_json(row, 2)};
    return (struct outbox_entry){0};
}

void db_outbox_remove(int64_t id)
{
    store_run(&database, "DELETE FROM outbox WHERE id = ?", NUMBER(id));
}

int64_t db_outbox_count(const char *channel)
{
    return store_number(&database, 0, "SELECT count(*) FROM outbox WHERE channel = ?",
                        TEXT(channel));
}

bool db_alarm_is_set(void)
{
    return store_number(&database, 0, "SELECT count(*) FROM alarm", {0});
}

void db_alarm_set(const char *code)
{
    if (code)
        store_run(&database, "REPLACE INTO alarm VALUES (?)", TEXT(code));
    else
        store_run(&database, "DELETE FROM alarm", {0});
}
