#include "binding/cpu_matching.h"

struct matching {
    size_t words;
    const uint64_t *usable;
    uint64_t *taken, *visited;
    size_t *holder; /* by seat, where taken */
};

/* The first seat in `set` that is not in `except`, or SIZE_MAX. */
static size_t first_seat(const struct matching *matching, const uint64_t *set,
                         const uint64_t *except)
{
    for (size_t i = 0; i < matching->words; i++)
        if (set[i] & ~except[i])
            return i * WORD_BITS + (size_t)__builtin_ctzll(set[i] & ~except[i]);
    return SIZE_MAX;
}

/* Finds the claimant a seat, moving others if need be. Seats visited in vain stay marked: they are
 * the crowded ones, and no later search can get through them either. */
static bool seat(struct matching *matching, size_t claimant)
{
    const uint64_t *usable = matching->usable + claimant * matching->words;
    size_t place = first_seat(matching, usable, matching->taken);
    bool found = place != SIZE_MAX;
    while (!found && (place = first_seat(matching, usable, matching->visited)) != SIZE_MAX) {
        bits_put(matching->visited, place);
        found = seat(matching, matching->holder[place]);
    }
    if (found) {
        bits_put(matching->taken, place);
        matching->holder[place] = claimant;
    }
    return found;
}

bool cpu_matching_crowded(const uint64_t *usable, size_t claimants, size_t words, uint64_t *crowded)
{
    size_t bytes = words * sizeof *crowded;
    auto_free uint64_t *sets = calloc(2, bytes);
    auto_free size_t *holder = calloc(words * WORD_BITS, sizeof *holder);
    memset(crowded, 0, bytes);
    if (!sets || !holder)
        return false;
    struct matching matching = {words, usable, sets, sets + words, holder};
    for (size_t i = 0; i < claimants; i++) {
        if (seat(&matching, i))
            memcpy(matching.visited, crowded, bytes);
        else
            memcpy(crowded, matching.visited, bytes);
    }
    return bits_meet(crowded, crowded, words);
}
