/* The table of finding codes. A released code is never renamed. docs/findings.md lists them all. */
#pragma once

#include "base/base.h"

/* The codes' names, such as CODE_HANG_DEADLOCK. A finding holds its code as text, so that one from
 * a later release passes through unchanged. */
#define CODE(constant, ...) extern const char constant[];
#include "finding/codes.def"

struct code {
    const char *name;
    /* What it means, without any user's details: shown to those who may not see them. */
    const char *meaning;
    /* The row of the health table that makes it, if a node check does. */
    const char *check;
    /* What a module's nodes have in common that can fail this way, if anything. */
    const char *shared;
    /* How to say that the remaining nodes are fine: "the other 6 nodes have it". */
    const char *other_one, *other_many;
    /* It is true of all of a step's nodes or none, so the first alone says it. */
    bool of_whole_step;
};

extern const struct code codes[];
extern const size_t code_table_size;

/* Never NULL: a code from a later release gets a row with nothing set but `meaning`. */
const struct code *code_find(const char *name);

/* Whether this check looks at something that a module's nodes share. */
bool code_check_is_shared(const char *check);
