/* The table of finding codes. A released code is never renamed. docs/findings.md lists them all. */
#pragma once

#include "base/base.h"

/* The codes' names, such as CODE_HANG_DEADLOCK. A finding holds its code as text, so that one from
 * a later release passes through unchanged. */
#define CODE(constant, ...) extern const char constant[];
#include "finding/codes.def"

/* The part of a code before its dot, for the families that the programs treat specially. */
enum code_family {
    FAMILY_OTHER,
    FAMILY_LAUNCH,
    FAMILY_CRASH,
    FAMILY_BINDING,
    FAMILY_HANG,
    FAMILY_SLOW,
    FAMILY_CHECK,
    FAMILY_MODULE,
    FAMILY_HUB
};

/* Properties of a code. It has those of its row and those of its family. */
enum code_flag {
    FLAG_ABOUT_JOB = 1 << 0,  /* it is about a job, not a node or the site */
    FLAG_WHOLE_STEP = 1 << 1, /* it holds for all of a step's nodes, so only node 0 shows it */
    FLAG_LEAD_NODE = 1 << 2,  /* it usually holds for all nodes, so only the lead node shows it */
    FLAG_JOB_ERROR = 1 << 3,  /* when blamed on the job, the failure is no evidence against nodes */
};

/* One row of codes.def. */
struct code {
    const char *name;
    /* What it means, without any user's details: shown to those who may not see them. */
    const char *meaning;
    /* The resource shared by a module's nodes that can fail this way, if any. */
    const char *shared;
    /* How to say that the remaining nodes are fine: "the other 6 nodes have it". */
    const char *other_one, *other_many;
    /* The row's own flags. Test them with code_has, which adds the family's. */
    unsigned flags;
};

/* Every row of codes.def. */
extern const struct code codes[];

/* The number of rows in `codes`. */
extern const size_t code_table_size;

/* Never NULL: a code from a later release gets a row with nothing set but `meaning`. */
const struct code *code_find(const char *name);

/* The family of a code, including one from a later release. */
enum code_family code_family(const char *name);

/* Whether a code has the flag. A code from a later release has its family's flags. */
bool code_has(const char *name, enum code_flag flag);
