#include "proto/inventory.h"

#include <ctype.h>

#include "base/text.h"

const struct inventory_field_names inventory_fields[] = {
    [INVENTORY_FIELD_KERNEL] = {"kernel", "kernel", "kernel"},
    [INVENTORY_FIELD_BIOS] = {"bios", "firmware", "BIOS", "firmware"},
    [INVENTORY_FIELD_MICROCODE] = {"microcode", "microcode", "microcode"},
    [INVENTORY_FIELD_FABRIC_FIRMWARE] = {"fabric_firmware", "adapter_firmware", "fabric firmware",
                                         "firmware,fabric,adapter_firmware"},
    [INVENTORY_FIELD_GPU_DRIVER] = {"gpu_driver", "gpu_driver", "GPU driver", "driver"},
    [INVENTORY_FIELD_MEMORY] = {"memory", "memory_bytes", "memory size", "mem,memory_size"},
    [INVENTORY_FIELD_PRODUCT] = {"product", "product"},
    [INVENTORY_FIELD_CPUS] = {"cpus", "cpus"},
    [INVENTORY_FIELD_GPUS] = {"gpus", "gpus"},
    [INVENTORY_FIELD_GPU_MODEL] = {"gpu_model", "gpu_model"},
    [INVENTORY_FIELD_GPU_VBIOS] = {"gpu_vbios", "gpu_vbios", .aliases = "vbios"},
    [INVENTORY_FIELD_GPU_POWER_LIMIT] = {"gpu_power_limit", "gpu_power_limit_watts"},
    [INVENTORY_FIELD_GPU_LINK_WIDTH] = {"gpu_link_width", "gpu_link_width"},
    [INVENTORY_FIELD_PORTS] = {"ports", "ports"},
    [INVENTORY_FIELD_PORT_RATE] = {"port_rate", "port_mbps"},
    [INVENTORY_FIELD_ETHERNET_RATE] = {"ethernet_rate", "ethernet_mbps"},
};

static void choose(struct inventory_choice *choice, enum inventory_field field)
{
    for (size_t i = 0; i < choice->count; i++)
        if (choice->at[i] == field)
            return;
    choice->at[choice->count++] = field;
}

/* Adds the fields that one word names. False if it names none. */
static bool choose_by_name(struct inventory_choice *choice, const char *word)
{
    auto_free char *name = xstrdup(word);
    bool known = false;
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
    for (enum inventory_field field = 0; field < INVENTORY_FIELDS; field++)
        if (text_equal(name, "all") || text_equal(name, inventory_fields[field].name) ||
            text_in_list(text_or(inventory_fields[field].aliases, ""), name)) {
            choose(choice, field);
            known = true;
        }
    return known;
}

int inventory_choose(struct inventory_choice *choice, const char *text, struct buf *why)
{
    auto_free char *words = xstrdup(text_or(text, ""));
    char *rest = words;
    choice->count = 0;
    for (const char *word; (word = strsep(&rest, ", \t\r\n"));) {
        if (!*word || choose_by_name(choice, word))
            continue;
        char shown[48];
        text_set(shown, word);
        buf_printf(why, "there is no field \"%s\"; the fields are ", shown);
        for (size_t i = 0; i < INVENTORY_FIELDS; i++)
            buf_printf(why, "%s, ", inventory_fields[i].name);
        buf_puts(why, "or all");
        return -EINVAL;
    }
    if (!choice->count)
        for (enum inventory_field field = 0; field < INVENTORY_USUAL_FIELDS; field++)
            choose(choice, field);
    return 0;
}

/* clang-format off */
static const struct schema value_schema = SCHEMA(struct inventory_value,
    {FIELD("field", TEXT, struct inventory_value, field)},
    {FIELD("value", TEXT, struct inventory_value, value)});

#define CHANGE(kind, member) FIELD(#member, kind, struct inventory_change, member)
static const struct schema change_schema = SCHEMA(struct inventory_change,
    {CHANGE(TEXT, field)}, {CHANGE(TEXT, from)}, {CHANGE(TEXT, nodes)},
    {CHANGE(NUMBER, earliest)}, {CHANGE(NUMBER, time)});

#define GROUP(kind, member) FIELD(#member, kind, struct inventory_group, member)
static const struct schema group_schema = SCHEMA(struct inventory_group,
    {GROUP(TEXT, nodes)}, {GROUP(NUMBER, count)}, {GROUP(FLAG, reported)},
    {GROUP(MAP, values), .schema = &value_schema},
    {GROUP(NUMBER, changed)}, {GROUP(LIST, changes), .schema = &change_schema});

const struct schema inventory_reply_schema = SCHEMA(struct inventory_reply,
    {FIELD("fields", NAMES, struct inventory_reply, fields)},
    {FIELD("groups", LIST, struct inventory_reply, groups), .schema = &group_schema});
/* clang-format on */

void inventory_reply_free(struct inventory_reply *reply)
{
    codec_free(&inventory_reply_schema, reply);
}
