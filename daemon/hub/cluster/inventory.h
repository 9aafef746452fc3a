/* Decides what counts as a change of a node's inventory, and stores those changes.
 *
 * A value that cannot be read keeps its last reading. The first reading is not a change.
 */
#pragma once

#include "base/text.h"
#include "hub/db/inventory.h"

/* What a health event says of a node's inventory. */
struct inventory_reading {
    json_object *traits; /* see health/inventory.h */
    int64_t time;
    bool rebooted; /* it is the first event since the node booted */
};

/* What to do with one field's stored value. */
enum inventory_action { INVENTORY_KEEP, INVENTORY_SET, INVENTORY_UNDO };

/* Compares one field of a reading with what is stored. For INVENTORY_SET, `value` is the new one.
 */
enum inventory_action inventory_decide(const struct inventory_state *stored,
                                       const struct inventory_reading *reading,
                                       enum inventory_field field,
                                       char value[INVENTORY_VALUE_SIZE]);

/* Stores the changes that a reading shows, in the caller's transaction. */
void inventory_record(const char *node, const struct inventory_reading *reading);

/* Whether two values are the same. Memory sizes may differ by what firmware and kernels reserve. */
bool inventory_same(enum inventory_field field, const char *a, const char *b);

/* A stored value as it is shown, with its unit. The caller frees it. */
char *inventory_format(enum inventory_field field, const char *value);
