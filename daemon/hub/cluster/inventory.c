#include "hub/cluster/inventory.h"

#include <stdio.h>

#include "procfs/ports.h"

/* A link or a power limit that is back at its old value within this time has not changed. */
#define BRIEF HOUR

/* The value of a GPU's field on a node whose GPUs have been removed. */
#define REMOVED "none"

/* Separates the versions of a node whose devices differ. */
#define SEPARATOR " and "

/* An amount, or -1. */
static int64_t amount_of(const char *value)
{
    int64_t amount;
    return text_parse_number(value, &amount) == 0 ? amount : -1;
}

bool inventory_same(enum inventory_field field, const char *a, const char *b)
{
    bool equal = text_equal(a, b);
    if (equal || field != INVENTORY_FIELD_MEMORY)
        return equal;
    /* One DIMM of 64 is 1.6%. Nodes round down to 64 MB. */
    int64_t x = amount_of(a), y = amount_of(b);
    return x >= 0 && y >= 0 && llabs(x - y) <= max64(x, y) / 100 + 128 * MB;
}

char *inventory_format(enum inventory_field field, const char *value)
{
    int64_t amount = amount_of(value);
    switch (amount < 0 ? INVENTORY_FIELDS : field) {
    case INVENTORY_FIELD_MEMORY:
        return xstrdup(text_size(amount).text);
    case INVENTORY_FIELD_PORT_RATE:
    case INVENTORY_FIELD_ETHERNET_RATE:
        return xstrdup(port_rate_text(amount).text);
    case INVENTORY_FIELD_GPU_POWER_LIMIT:
        return text_format("%s W", value);
    case INVENTORY_FIELD_GPU_LINK_WIDTH:
        return text_format("x%s", value);
    default:
        return xstrdup(value);
    }
}

static bool is_of_gpus(enum inventory_field field)
{
    return field == INVENTORY_FIELD_GPU_DRIVER ||
           (field >= INVENTORY_FIELD_GPU_MODEL && field <= INVENTORY_FIELD_GPU_LINK_WIDTH);
}

/* Links train after a boot, and jobs set power limits. */
static bool fluctuates(enum inventory_field field)
{
    return field >= INVENTORY_FIELD_GPU_POWER_LIMIT;
}

/* Leaves `value` empty if the field could not be read. */
static void read_value(const struct inventory_reading *reading, enum inventory_field field,
                       char value[INVENTORY_VALUE_SIZE])
{
    const char *trait = inventory_fields[field].trait;
    int64_t amount = json_number(reading->traits, trait, -1);
    if (amount >= 0)
        snprintf(value, INVENTORY_VALUE_SIZE, "%lld", (long long)amount);
    else
        text_clean(value, INVENTORY_VALUE_SIZE, text_or(json_text(reading->traits, trait), ""));
}

/* Whether the reading has fewer GPUs, or active ports, than the node is known to have. */
static bool has_fewer(const struct inventory_state *stored, const struct inventory_reading *reading,
                      enum inventory_field devices)
{
    int64_t count = json_number(reading->traits, inventory_fields[devices].trait, -1);
    const struct inventory_entry *entry = &stored->fields[devices];
    /* The stored number of ports already leaves out one that is down. */
    int64_t before = devices == INVENTORY_FIELD_PORTS ? amount_of(entry->previous) : -1;
    return count >= 0 && count < max64(amount_of(entry->value), before);
}

/* Whether each version in `some` is in `all`. */
static bool is_subset(const char *some, const char *all)
{
    auto_free char *list = text_format(SEPARATOR "%s" SEPARATOR, all);
    for (const char *end; some; some = end ? end + strlen(SEPARATOR) : NULL) {
        end = strstr(some, SEPARATOR);
        auto_free char *one = text_format(SEPARATOR "%.*s" SEPARATOR,
                                          (int)(end ? (size_t)(end - some) : strlen(some)), some);
        if (!strstr(list, one))
            return false;
    }
    return true;
}

/* Whether a different value only shows that some of the node's devices cannot be read now. */
static bool is_partial(const struct inventory_state *stored,
                       const struct inventory_reading *reading, enum inventory_field field,
                       const char *value)
{
    const char *known = stored->fields[field].value;
    /* A GPU that is lost while the node runs is a fault. One that is gone at boot was removed. */
    bool lost_gpu = !reading->rebooted && has_fewer(stored, reading, INVENTORY_FIELD_GPUS);
    if (field == INVENTORY_FIELD_GPUS)
        return lost_gpu;
    if (is_of_gpus(field))
        return lost_gpu && is_subset(value, known);
    if (field == INVENTORY_FIELD_PORTS)
        return amount_of(value) == 0;
    return field == INVENTORY_FIELD_FABRIC_FIRMWARE &&
           has_fewer(stored, reading, INVENTORY_FIELD_PORTS) && is_subset(value, known);
}

enum inventory_action inventory_decide(const struct inventory_state *stored,
                                       const struct inventory_reading *reading,
                                       enum inventory_field field, char value[INVENTORY_VALUE_SIZE])
{
    const struct inventory_entry *entry = &stored->fields[field];
    read_value(reading, field, value);
    if (!*value && *entry->value && is_of_gpus(field) && reading->rebooted &&
        has_fewer(stored, reading, INVENTORY_FIELD_GPUS) &&
        json_number(reading->traits, inventory_fields[INVENTORY_FIELD_GPUS].trait, -1) == 0)
        text_clean(value, INVENTORY_VALUE_SIZE, REMOVED);
    if (!*value || inventory_same(field, value, entry->value) ||
        is_partial(stored, reading, field, value))
        return INVENTORY_KEEP;
    if (fluctuates(field) && text_equal(value, entry->previous) &&
        reading->time - entry->since < BRIEF)
        return INVENTORY_UNDO;
    return INVENTORY_SET;
}

void inventory_record(const char *node, const struct inventory_reading *reading)
{
    struct inventory_state stored;
    char value[INVENTORY_VALUE_SIZE];
    if (!reading->traits)
        return;
    db_inventory_load(node, INVENTORY_NOW, &stored);
    for (enum inventory_field field = 0; field < INVENTORY_FIELDS; field++) {
        enum inventory_action action = inventory_decide(&stored, reading, field, value);
        int64_t since = stored.fields[field].since;
        if (action == INVENTORY_SET) /* the node's clock may have been set back */
            db_inventory_set(node, field, value,
                             max64(reading->time, min64(since, INVENTORY_NOW - 1) + 1));
        else if (action == INVENTORY_UNDO)
            db_inventory_undo(node, field, since);
    }
}
