/* The letters that `rollcall watch` shows for the ranks. */
#pragma once

#include "base/base.h"

/* One letter, and its line in the legend. */
struct rank_letter {
    char letter;
    const char *meaning;
};

/* From the least to the most important. */
extern const struct rank_letter rank_letters[];

/* The length of that table. */
extern const size_t rank_letter_count;

/* The most important of some letters. */
char rank_letters_fold(const char *letters, size_t count);
