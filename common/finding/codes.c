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

const struct code *code_find(const char *name)
{
    static const struct code unknown = {.meaning = "something is wrong"};
    for (size_t i = 0; i < code_table_size; i++)
        if (text_equal(codes[i].name, name))
            return &codes[i];
    return &unknown;
}

bool code_check_is_shared(const char *check)
{
    for (size_t i = 0; i < code_table_size; i++)
        if (codes[i].shared && text_equal(codes[i].check, check))
            return true;
    return false;
}
