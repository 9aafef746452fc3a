#include "hub/db/inventory.h"

#include "base/text.h"
#include "hub/db/store.h"

void db_inventory_load(const char *node, int64_t time, struct inventory_state *state)
{
    for (struct inventory_entry *entry = state->fields; entry < state->fields + INVENTORY_FIELDS;
         entry++) {
        *entry->value = *entry->previous = '\0';
        entry->since = 0;
    }
    store_each (row, &database,
                "SELECT field, value, previous, since FROM inventory"
                " WHERE node = ?1 AND until > ?2 AND since <= ?2",
                TEXT(node), NUMBER(time)) {
        const char *trait = row_text(row, 0);
        size_t field = 0;
        while (field < INVENTORY_FIELDS && !text_equal(inventory_fields[field].trait, trait))
            field++;
        if (field == INVENTORY_FIELDS)
            continue;
        text_set(state->fields[field].value, text_or(row_text(row, 1), ""));
        text_set(state->fields[field].previous, text_or(row_text(row, 2), ""));
        state->fields[field].since = row_number(row, 3);
    }
}

void db_inventory_set(const char *node, enum inventory_field field, const char *value, int64_t time)
{
    const char *trait = inventory_fields[field].trait;
    store_run(&database,
              "UPDATE OR REPLACE inventory SET until = ?3"
              " WHERE node = ?1 AND until = ?4 AND field = ?2",
              TEXT(node), TEXT(trait), NUMBER(time), NUMBER(INT64_MAX));
    store_run(&database,
              "REPLACE INTO inventory VALUES (?1, ?4, ?2, ?3, ?5,"
              " (SELECT value FROM inventory WHERE node = ?1 AND until = ?3 AND field = ?2))",
              TEXT(node), TEXT(trait), NUMBER(time), NUMBER(INT64_MAX), TEXT(value));
}

void db_inventory_undo(const char *node, enum inventory_field field, int64_t since)
{
    store_run(
        &database,
        "UPDATE OR REPLACE inventory SET until = ? WHERE node = ? AND until = ? AND field = ?",
        NUMBER(INT64_MAX), TEXT(node), NUMBER(since), TEXT(inventory_fields[field].trait));
}

void db_inventory_prune(int64_t before, int64_t most)
{
    /* The literal lets SQLite use the partial index. */
    store_run(&database,
              "DELETE FROM inventory WHERE (node, until, field) IN (SELECT node, until, field"
              " FROM inventory WHERE until < 9223372036854775807 AND until < ? LIMIT ?)",
              NUMBER(before), NUMBER(most));
}
