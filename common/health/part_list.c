#include "health/part_list.h"

#include <ctype.h>

#include "base/text.h"

struct hardware_part *part_list_add(struct hardware_parts *parts, const char *kind,
                                    const char *name)
{
    struct hardware_part *part = xalloc(array_push(parts));
    text_set(part->kind, kind);
    part_append(part->name, name);
    return part;
}

void part_append_text(char *field, size_t size, const char *text)
{
    static const char *const placeholders[] = {
        "To Be Filled By O.E.M.", "Not Specified", "Default string", "Unknown",    "None",    "N/A",
        "System Serial Number",   "Not Available", "No Asset Tag",   "0123456789", "00000000"};
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    auto_free char *word = text_copy_prefix(text, length);
    if (!length || text_choose(word, placeholders, COUNT(placeholders)) >= 0)
        return;
    auto_free char *joined = text_format("%s%s%s", field, *field ? " " : "", word);
    text_clean(field, size, joined);
}

bool part_is_enclosure(const struct hardware_part *part)
{
    return text_in_list("system,board,chassis", part->kind);
}

/* GPUs, adapters and NVMe disks are renumbered when one is missing, so their address decides. */
static bool same_place(const struct hardware_part *a, const struct hardware_part *b)
{
    return text_equal(a->kind, b->kind) && text_equal(a->address, b->address) &&
           (*a->address || text_equal(a->name, b->name));
}

void part_list_identify(struct hardware_parts *parts, const struct hardware_parts *earlier)
{
    array_each (part, parts) {
        array_each (known, earlier) {
            bool other_id = *part->id && !text_equal(part->id, known->id);
            if (*part->serial || other_id || !same_place(part, known))
                continue;
            text_set(part->serial, known->serial);
            text_set(part->id, known->id);
            if (!*part->model)
                text_set(part->model, known->model);
            if (!*part->slot)
                text_set(part->slot, known->slot);
            if (!*part->firmware)
                text_set(part->firmware, known->firmware);
        }
    }
}

void part_list_remember(struct hardware_parts *parts, const struct hardware_parts *earlier,
                        int64_t now)
{
    part_list_identify(parts, earlier);
    size_t present = parts->count;
    array_each (known, earlier) {
        bool found = false;
        for (size_t i = 0; i < present && !found; i++) {
            const struct hardware_part *part = &parts->at[i];
            /* A disk's name can pass to another disk. */
            found = !*known->address && *known->serial && text_equal(known->kind, "disk")
                        ? text_equal(part->serial, known->serial)
                        : same_place(part, known);
        }
        if (found || parts->count >= MAX_HARDWARE_PARTS)
            continue;
        struct hardware_part *gone = xalloc(array_push(parts));
        *gone = *known;
        gone->missing_since = known->missing_since ? known->missing_since : now;
    }
}

/* "sda" is in "sda1" and "nvme0" in "nvme0n1", but neither in "sdab" nor "mlx5_1" in "mlx5_10". */
static bool mentions(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = text; length && (at = strstr(at, name)); at++) {
        unsigned char last = (unsigned char)name[length - 1], next = (unsigned char)at[length];
        if ((at == text || !isalnum((unsigned char)at[-1])) &&
            !(isdigit(last) ? isdigit(next) : isalpha(next)))
            return true;
    }
    return false;
}

static bool is_named(const struct hardware_part *part, const struct hardware_parts *parts,
                     const char *text)
{
    /* The kernel's "CPU 1" is a thread, and the firmware's a socket. */
    if (part_is_enclosure(part) || text_equal(part->kind, "cpu"))
        return false;
    char device[sizeof part->address];
    text_set(device, part->address);
    if (text_equal(part->kind, "gpu")) { /* an Xid gives no function; a GPU's number can change */
        device[strcspn(device, ".")] = '\0';
        return mentions(text, device);
    }
    size_t same_slot = 0, same_name = 0;
    array_each (other, parts) {
        same_slot += text_equal(other->slot, part->slot);
        same_name += text_equal(other->name, part->name) && !other->missing_since;
    }
    return mentions(text, device) ||
           (mentions(text, part->name) && !(part->missing_since && same_name)) ||
           (text_equal(part->kind, "dimm") && same_slot == 1 && mentions(text, part->slot));
}

void part_list_pick(const struct hardware_parts *parts, const struct findings *findings,
                    struct fault_capture *capture)
{
    auto_buf struct buf text = {0};
    bool of_memory = false;
    array_each (finding, findings) {
        const struct evidence *pci = finding_evidence(finding, "pci");
        /* A finding with an owner has a user's text, which could name any part. */
        if (finding_is_captured(finding) && !finding_evidence(finding, "uid"))
            buf_printf(&text, "%s\n%s\n", finding->summary, pci ? text_or(pci->text, "") : "");
        of_memory |= text_equal(finding->code, CODE_MEMORY_ECC) ||
                     text_equal(finding->code, CODE_HARDWARE_MEMORY_ERROR);
    }
    array_each (line, &capture->lines)
        if (line->fault || (of_memory && strstr(line->text, "DIMM location: ")))
            buf_printf(&text, "%s\n", line->text);
    array_each (errors, &capture->memory_errors)
        buf_printf(&text, "%s\n", of_memory ? *errors : "");
    array_each (part, parts)
        if (is_named(part, parts, buf_text(&text)))
            *array_push(&capture->parts) = *part;
}
