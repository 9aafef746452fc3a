/* Can each of some claimants have a seat to itself, given the seats that each may use? That is a
 * matching, so floating, overlapping and pinned masks all come out right with no special case. */
#pragma once

#include "base/base.h"

#define WORD_BITS 64

static inline size_t bits_words(size_t bits)
{
    return bits / WORD_BITS + 1;
}

static inline bool bits_has(const uint64_t *set, size_t bit)
{
    return set[bit / WORD_BITS] >> bit % WORD_BITS & 1;
}

static inline void bits_put(uint64_t *set, size_t bit)
{
    set[bit / WORD_BITS] |= UINT64_C(1) << bit % WORD_BITS;
}

/* How many are in both. */
static inline size_t bits_common(const uint64_t *a, const uint64_t *b, size_t words)
{
    size_t count = 0;
    for (size_t i = 0; i < words; i++)
        count += a[i] & b[i] ? (size_t)__builtin_popcountll(a[i] & b[i]) : 0;
    return count;
}

static inline bool bits_meet(const uint64_t *a, const uint64_t *b, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (a[i] & b[i])
            return true;
    return false;
}

/* Whether `a` has some, and all are in `b`. */
static inline bool bits_within(const uint64_t *a, const uint64_t *b, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (a[i] & ~b[i])
            return false;
    return bits_meet(a, b, words);
}

/* `usable` holds a set of `words` for each claimant. Fills `crowded` with the seats that are wanted
 * by more claimants than there are of them; the claimants in trouble are those with no other seat.
 * False if there are none. */
bool cpu_matching_crowded(const uint64_t *usable, size_t claimants, size_t words,
                          uint64_t *crowded);
