/* The values that each node's inventory has had. None of it is kept in memory. */
#pragma once

#include "proto/inventory.h"

/* As a time to load: the present, whatever the clocks say. */
#define INVENTORY_NOW (INT64_MAX - 1)

/* The longest value that is stored, with its NUL. */
#define INVENTORY_VALUE_SIZE 256

/* One field of one node. An amount is in decimal. */
struct inventory_entry {
    char value[INVENTORY_VALUE_SIZE];    /* empty if it has never been read */
    char previous[INVENTORY_VALUE_SIZE]; /* empty if it has never changed */
    int64_t since;
};

/* All fields of one node. */
struct inventory_state {
    struct inventory_entry fields[INVENTORY_FIELDS];
};

/* Loads what the node had at this time. */
void db_inventory_load(const char *node, int64_t time, struct inventory_state *state);

/* Makes `value` the field's present value from `time` on, which is later than its last change. */
void db_inventory_set(const char *node, enum inventory_field field, const char *value,
                      int64_t time);

/* Deletes the field's present value, which it has had `since`, and restores the one before. */
void db_inventory_undo(const char *node, enum inventory_field field, int64_t since);

/* Deletes at most `most` of the values that were replaced before this time. */
void db_inventory_prune(int64_t before, int64_t most);
