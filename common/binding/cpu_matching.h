/* Whether each thread can have a CPU to itself, given its affinity mask; or each rank a core. This
 * is a bipartite matching, so floating, overlapping and pinned masks need no special cases. */
#pragma once

#include "base/base.h"

#define WORD_BITS 64

/* The number of words in a set of this many bits. */
static inline size_t bits_words(size_t bits)
{
    return bits / WORD_BITS + 1;
}

/* Whether the bit is set. */
static inline bool bits_has(const uint64_t *set, size_t bit)
{
    return set[bit / WORD_BITS] >> bit % WORD_BITS & 1;
}

/* Sets the bit. */
static inline void bits_put(uint64_t *set, size_t bit)
{
    set[bit / WORD_BITS] |= UINT64_C(1) << bit % WORD_BITS;
}

/* The number of bits that are set in both. */
static inline size_t bits_common(const uint64_t *a, const uint64_t *b, size_t words)
{
    size_t count = 0;
    for (size_t i = 0; i < words; i++)
        count += a[i] & b[i] ? (size_t)__builtin_popcountll(a[i] & b[i]) : 0;
    return count;
}

/* Whether any bit is set in both. */
static inline bool bits_meet(const uint64_t *a, const uint64_t *b, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (a[i] & b[i])
            return true;
    return false;
}

/* Whether `a` is a non-empty subset of `b`. */
static inline bool bits_within(const uint64_t *a, const uint64_t *b, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (a[i] & ~b[i])
            return false;
    return bits_meet(a, b, words);
}

/* `usable` holds a set of `words` for each thread. Fills `crowded` with the CPUs that are wanted by
 * more threads than there are of them; a thread is affected if it may use no other CPU. False if
 * there are none. */
bool cpu_matching_crowded(const uint64_t *usable, size_t threads, size_t words, uint64_t *crowded);
