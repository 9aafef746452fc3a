/* The tables of parts and captures. */
#include "proto/hardware.h"

#include "base/text.h"

/* clang-format off */
#define PART(kind, member) FIELD(#member, kind, struct hardware_part, member), .omit_default = true
static const struct schema part_schema = SCHEMA(struct hardware_part,
    {PART(CHARS, kind)}, {PART(CHARS, name)}, {PART(CHARS, address)}, {PART(CHARS, slot)},
    {PART(CHARS, model)}, {PART(CHARS, serial)}, {PART(CHARS, id)}, {PART(CHARS, firmware)},
    {PART(NUMBER, missing_since)});

const struct schema hardware_parts_schema = SCHEMA(struct hardware_parts,
    {FIELD("parts", LIST, struct hardware_parts, at), .schema = &part_schema, .limit = MAX_HARDWARE_PARTS});

#define LINE(kind, member) FIELD(#member, kind, struct captured_line, member)
static const struct schema line_schema = SCHEMA(struct captured_line,
    {LINE(NUMBER, time)}, {LINE(TEXT, text), .limit = MAX_CAPTURED_LINE},
    {LINE(FLAG, fault), .omit_default = true}, {LINE(NUMBER, repeats), .omit_default = true});

#define CAPTURE(kind, member) FIELD(#member, kind, struct fault_capture, member)
const struct schema fault_capture_schema = SCHEMA(struct fault_capture,
    {CAPTURE(NUMBER, health)}, {CAPTURE(FLAG, log_readable)},
    {CAPTURE(LIST, lines), .schema = &line_schema, .limit = MAX_CAPTURED_LINES},
    {CAPTURE(NUMBER, withheld)}, {CAPTURE(NUMBER, dropped)},
    {CAPTURE(NAMES, memory_errors), .limit = MAX_MEMORY_ERRORS},
    {FIELD(NULL, STRUCT, struct fault_capture, parts), .schema = &hardware_parts_schema});
/* clang-format on */

void hardware_parts_free(struct hardware_parts *parts)
{
    codec_free(&hardware_parts_schema, parts);
}

void fault_capture_free(struct fault_capture *capture)
{
    codec_free(&fault_capture_schema, capture);
}

bool finding_is_captured(const struct finding *finding)
{
    static const char *const prefixes[] = {"hardware.", "gpu.", "fabric.", "kernel.",
                                           CODE_MEMORY_ECC};
    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (finding->severity == SEVERITY_WARN && text_after(finding->code, prefixes[i]))
            return true;
    return finding->severity == SEVERITY_FAIL;
}

bool findings_need_capture(const struct findings *before, const struct findings *now)
{
    array_each (finding, now) {
        bool known = false;
        array_each (earlier, before)
            known |= finding_alike(earlier, finding) && earlier->severity == finding->severity;
        if (!known && finding_is_captured(finding))
            return true;
    }
    return false;
}
