/* A set of numbers, such as ranks or CPUs, written "4-5,12-13". Start it as {0}. */
#pragma once

#include "base/buf.h"

struct range {
    uint32_t first, last;
};

/* Sorted, and no two touch. */
struct ranges {
    struct range *at;
    size_t count;
};

#define auto_ranges CLEANUP(ranges_free)

int ranges_add(struct ranges *set, uint32_t first, uint32_t last);

/* Adds a written list to the set. The empty text is the empty list. */
int ranges_parse(struct ranges *set, const char *text);
bool ranges_has(const struct ranges *set, uint32_t number);
uint64_t ranges_size(const struct ranges *set);

/* The caller frees it. */
char *ranges_text(const struct ranges *set);
void ranges_free(struct ranges *set);
