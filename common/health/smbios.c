/* A structure is its type, its length and more fields, and then strings that end with an empty one.
 * A field refers to a string by its position, from 1. Older versions have fewer fields. */
#include "health/smbios.h"

#include <stdio.h>

#include "base/text.h"
#include "health/part_list.h"

enum { TYPE_PROCESSOR = 4, TYPE_SLOT = 9, TYPE_MEMORY = 17, TYPE_END = 127 };

/* The offsets of fields. */
enum { CPU_SOCKET = 0x04, CPU_VERSION = 0x10, CPU_STATUS = 0x18, CPU_SERIAL = 0x20 };
enum { SLOT_NAME = 0x04, SLOT_SEGMENT = 0x0d, SLOT_BUS = 0x0f, SLOT_FUNCTION = 0x10 };
enum {
    DIMM_SIZE = 0x0c,
    DIMM_LOCATOR = 0x10,
    DIMM_BANK = 0x11,
    DIMM_MAKER = 0x17,
    DIMM_SERIAL = 0x18,
    DIMM_PART = 0x1a,
    DIMM_EXTENDED_SIZE = 0x1c
};

#define HEADER_BYTES 4
#define CPU_POPULATED 0x40
#define SIZE_UNKNOWN 0xffff
#define SIZE_EXTENDED 0x7fff
#define SIZE_IN_KB 0x8000

/* Start it as {0}. */
struct structure {
    const unsigned char *bytes;
    size_t end; /* in the table */
};

static bool next_structure(const struct buf *table, struct structure *entry)
{
    size_t left = table->length - entry->end;
    const unsigned char *bytes = (const unsigned char *)buf_text(table) + entry->end;
    if (left < HEADER_BYTES || bytes[0] == TYPE_END || bytes[1] < HEADER_BYTES || bytes[1] > left)
        return false;
    const unsigned char *end = memmem(bytes + bytes[1], left - bytes[1], "\0", 2);
    if (!end)
        return false;
    *entry = (struct structure){bytes, entry->end + (size_t)(end - bytes) + 2};
    return true;
}

/* A little-endian field, or 0 if the structure is too short for it. */
static int64_t number_at(const struct structure *entry, size_t offset, size_t size)
{
    int64_t number = 0;
    for (size_t i = size; offset + size <= entry->bytes[1] && i-- > 0;)
        number = number << 8 | entry->bytes[offset + i];
    return number;
}

static const char *string_at(const struct structure *entry, size_t offset)
{
    const char *string = (const char *)entry->bytes + entry->bytes[1];
    int64_t position = number_at(entry, offset, 1);
    for (int64_t i = 1; i < position && *string; i++)
        string += strlen(string) + 1;
    return position ? string : "";
}

static void add_cpu(const struct structure *entry, struct hardware_parts *parts)
{
    struct hardware_part *part = part_list_add(parts, "cpu", string_at(entry, CPU_SOCKET));
    part_append(part->model, string_at(entry, CPU_VERSION));
    part_append(part->serial, string_at(entry, CPU_SERIAL));
}

/* The name is the bank and the locator, as in the labels of the kernel's ghes_edac. */
static void add_dimm(const struct structure *entry, struct hardware_parts *parts)
{
    struct hardware_part *part = part_list_add(parts, "dimm", string_at(entry, DIMM_BANK));
    int64_t size = number_at(entry, DIMM_SIZE, 2);
    int64_t bytes = size == SIZE_EXTENDED ? number_at(entry, DIMM_EXTENDED_SIZE, 4) * MB
                    : size & SIZE_IN_KB   ? (size - SIZE_IN_KB) * KB
                                          : size * MB;
    part_append(part->name, string_at(entry, DIMM_LOCATOR));
    part_append(part->slot, string_at(entry, DIMM_LOCATOR));
    part_append(part->model, string_at(entry, DIMM_MAKER));
    part_append(part->model, string_at(entry, DIMM_PART));
    part_append(part->model, size == SIZE_UNKNOWN ? "" : text_size(bytes).text);
    part_append(part->serial, string_at(entry, DIMM_SERIAL));
}

void smbios_add_parts(const struct buf *table, struct hardware_parts *parts)
{
    for (struct structure entry = {0}; next_structure(table, &entry);) {
        if (entry.bytes[0] == TYPE_PROCESSOR && number_at(&entry, CPU_STATUS, 1) & CPU_POPULATED)
            add_cpu(&entry, parts);
        else if (entry.bytes[0] == TYPE_MEMORY && number_at(&entry, DIMM_SIZE, 2))
            add_dimm(&entry, parts);
    }
}

const char *smbios_slot(const struct buf *table, const char *address)
{
    for (struct structure entry = {0}; next_structure(table, &entry);) {
        if (entry.bytes[0] != TYPE_SLOT || entry.bytes[1] <= SLOT_FUNCTION)
            continue;
        char device[32]; /* all functions of a card are in its slot; a bridge's each have one */
        unsigned bus = entry.bytes[SLOT_BUS], function = entry.bytes[SLOT_FUNCTION];
        snprintf(device, sizeof device, "%04x:%02x:%02x.%x",
                 (unsigned)number_at(&entry, SLOT_SEGMENT, 2), bus, function >> 3, function & 7);
        if (!function)
            *strchr(device, '.') = '\0';
        if ((bus || function) && text_after(address, device))
            return string_at(&entry, SLOT_NAME);
    }
    return NULL;
}
