/* Reads a code object: its names, and the line of an instruction. */
#pragma once

#include "stacks-helper/python/layout.h"

/* Sets the frame's function, file and line. `instruction` counts units of two bytes, and is
 * negative before the first. False if `code` cannot be read as a code object. */
bool code_describe(struct memory *memory, const struct layout *layout, uint64_t code,
                   int64_t instruction, struct python_frame *frame);
