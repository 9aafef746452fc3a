/* Builds and compares lists of a node's parts. */
#pragma once

#include "proto/hardware.h"

/* Appends a part of which only this is known. */
struct hardware_part *part_list_add(struct hardware_parts *parts, const char *kind,
                                    const char *name);

/* Adds a word to a part's field, without its padding. It skips what firmware gives for a value that
 * was never set, such as "To Be Filled By O.E.M.". */
void part_append_text(char *field, size_t size, const char *text);
#define part_append(field, text) part_append_text(field, sizeof(field), text)

/* Gives each part that no longer tells its identity that of the earlier part in its place. */
void part_list_identify(struct hardware_parts *parts, const struct hardware_parts *earlier);

/* Does that, and appends the earlier parts that are gone, as missing since `now` at the latest. */
void part_list_remember(struct hardware_parts *parts, const struct hardware_parts *earlier,
                        int64_t now);

/* Adds to the capture the parts that its faults' lines, its EDAC counts or the findings name. */
void part_list_pick(const struct hardware_parts *parts, const struct findings *findings,
                    struct fault_capture *capture);

/* Whether it is the system, its board or its chassis. */
bool part_is_enclosure(const struct hardware_part *part);
