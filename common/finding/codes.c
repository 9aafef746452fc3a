#include "finding/codes.h"

#include "base/text.h"

#define HAVE_IT .other_one = "has it", .other_many = "have it"
#define ARE_FINE .other_one = "is fine", .other_many = "are fine"

#define CODE(constant, text, ...) const char constant[] = text;
#include "finding/codes.def"

const struct code codes[] = {
#define CODE(constant, text, ...) {.name = (constant), .meaning = __VA_ARGS__},
#include "finding/codes.def"
};

const size_t code_table_size = COUNT(codes);

static const struct {
    const char *prefix;
    unsigned flags;
} families[] = {
    [FAMILY_LAUNCH] = {"launch.", FLAG_ABOUT_JOB | FLAG_JOB_ERROR},
    [FAMILY_CRASH] = {"crash.", FLAG_ABOUT_JOB},
    [FAMILY_BINDING] = {"binding.", FLAG_ABOUT_JOB | FLAG_LEAD_NODE},
    [FAMILY_HANG] = {"hang.", FLAG_ABOUT_JOB},
    [FAMILY_SLOW] = {"slow.", FLAG_ABOUT_JOB},
    [FAMILY_CHECK] = {"check.", 0},
    [FAMILY_MODULE] = {"module.", 0},
    [FAMILY_HUB] = {"hub.", 0},
};

enum code_family code_family(const char *name)
{
    for (size_t i = FAMILY_OTHER + 1; name && i < COUNT(families); i++)
        if (text_after(name, families[i].prefix))
            return (enum code_family)i;
    return FAMILY_OTHER;
}

bool code_has(const char *name, enum code_flag flag)
{
    return (code_find(name)->flags | families[code_family(name)].flags) & flag;
}

const struct code *code_find(const char *name)
{
    static const struct code unknown = {.meaning = "something is wrong"};
    for (size_t i = 0; i < code_table_size; i++)
        if (text_equal(codes[i].name, name))
            return &codes[i];
    return &unknown;
}
