/* A set of numbers, such as ranks or CPUs, written "4-5,12-13". Start it as {0}. */
#pragma once

#include "base/buf.h"

struct range {
    uint32_t first, last;
};

/* Sorted, and no two overlap or are adjacent. */
struct ranges {
    struct range *at;
    size_t count;
};

#define auto_ranges CLEANUP(ranges_free)

/* Adds the numbers from `first` to `last`, inclusive. */
int ranges_add(struct ranges *set, uint32_t first, uint32_t last);

/* Adds a written list to the set. The empty text is the empty list. */
int ranges_parse(struct ranges *set, const char *text);

/* Adds every number of `more`. */
int ranges_add_all(struct ranges *set, const struct ranges *more);

/* Adds to `set` those of `from` that are not in `except`, until it has `most`. */
void ranges_add_except(struct ranges *set, const struct ranges *from, const struct ranges *except,
                       uint64_t most);

/* Whether two sets hold the same numbers. */
bool ranges_equal(const struct ranges *a, const struct ranges *b);

/* How many numbers are in both. */
uint64_t ranges_overlap(const struct ranges *a, const struct ranges *b);

/* Whether the set holds the number. */
bool ranges_has(const struct ranges *set, uint32_t number);

/* How many numbers the set holds. */
uint64_t ranges_size(const struct ranges *set);

/* The set as text, such as "4-5,12". The caller frees it. */
char *ranges_text(const struct ranges *set);

/* The set as text for a message, cut short with "..." if it is long. */
struct ranges_label {
    char text[200];
} ranges_label(const struct ranges *set);

/* The CPUs that a thread may run on. */
int ranges_of_affinity(struct ranges *cpus, int tid);

/* Frees the set and leaves it empty. */
void ranges_free(struct ranges *set);
