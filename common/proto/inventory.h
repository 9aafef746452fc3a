/* The fields of `rollcall inventory`, and the reply of GET /v1/inventory. */
#pragma once

#include "base/hostlist.h"
#include "proto/codec.h"

/* The fields before INVENTORY_USUAL_FIELDS are shown by default, and compared by `why`. */
enum inventory_field {
    INVENTORY_FIELD_KERNEL,
    INVENTORY_FIELD_BIOS,
    INVENTORY_FIELD_MICROCODE,
    INVENTORY_FIELD_FABRIC_FIRMWARE,
    INVENTORY_FIELD_GPU_DRIVER,
    INVENTORY_FIELD_MEMORY,
    INVENTORY_FIELD_PRODUCT,
    INVENTORY_FIELD_CPUS,
    INVENTORY_FIELD_GPUS,
    INVENTORY_FIELD_GPU_MODEL,
    INVENTORY_FIELD_GPU_VBIOS,
    INVENTORY_FIELD_GPU_POWER_LIMIT,
    INVENTORY_FIELD_GPU_LINK_WIDTH,
    INVENTORY_FIELD_PORTS,
    INVENTORY_FIELD_PORT_RATE,
    INVENTORY_FIELD_ETHERNET_RATE,
    INVENTORY_FIELDS
};

#define INVENTORY_USUAL_FIELDS INVENTORY_FIELD_PRODUCT

/* The names of one field. */
struct inventory_field_names {
    const char *name;    /* in arguments and in JSON */
    const char *trait;   /* in a health event and in the database */
    const char *noun;    /* in a sentence */
    const char *aliases; /* other names for it in arguments, separated by commas */
};

/* The names of each field. */
extern const struct inventory_field_names inventory_fields[INVENTORY_FIELDS];

/* Some of the fields, each once, in the order in which they were asked for. */
struct inventory_choice {
    enum inventory_field at[INVENTORY_FIELDS];
    size_t count;
};

/* Parses field names, separated by commas or spaces; none gives the usual fields. Returns 0, or
 * -EINVAL with a message that lists the fields in `why`. */
int inventory_choose(struct inventory_choice *choice, const char *text, struct buf *why);

/* A field's value, as it is shown. `value` is NULL if the nodes have none. */
struct inventory_value {
    char *field, *value;
};

/* The latest change of one field, on those of a group's nodes that had the same value before. */
struct inventory_change {
    char *field, *from, *nodes;
    int64_t earliest, time; /* on the first of these nodes, and on the last */
};

/* Nodes that are alike in the chosen fields. */
struct inventory_group {
    char *nodes;
    int64_t count;
    bool reported; /* false for the nodes that have never reported */
    struct {
        struct inventory_value *at;
        size_t count;
    } values;
    int64_t changed; /* the time of the latest change, or 0 */
    struct {
        struct inventory_change *at; /* the latest first */
        size_t count;
    } changes;
};

/* The reply, without its findings. */
struct inventory_reply {
    struct names fields;
    struct {
        struct inventory_group *at; /* the largest first, and any that has not reported last */
        size_t count;
    } groups;
};

/* The table of the reply. */
extern const struct schema inventory_reply_schema;

/* Frees a reply. */
void inventory_reply_free(struct inventory_reply *reply);
