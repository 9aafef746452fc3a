/* Bipartite matching by augmenting paths, over bit sets. */
#include "binding/cpu_matching.h"

struct matching {
    size_t words;
    const uint64_t *usable;
    uint64_t *taken, *visited;
    size_t *holder; /* by CPU, where taken */
};

/* The first CPU in `set` that is not in `except`, or SIZE_MAX. */
static size_t first_cpu(const struct matching *matching, const uint64_t *set,
                        const uint64_t *except)
{
    for (size_t i = 0; i < matching->words; i++)
        if (set[i] & ~except[i])
            return i * WORD_BITS + (size_t)__builtin_ctzll(set[i] & ~except[i]);
    return SIZE_MAX;
}

/* Finds the thread a CPU, moving others if necessary. CPUs visited by a failed search stay marked:
 * they are oversubscribed, so no later search can succeed through them. */
static bool augment(struct matching *matching, size_t thread)
{
    const uint64_t *usable = matching->usable + thread * matching->words;
    size_t cpu = first_cpu(matching, usable, matching->taken);
    bool found = cpu != SIZE_MAX;
    while (!found && (cpu = first_cpu(matching, usable, matching->visited)) != SIZE_MAX) {
        bits_put(matching->visited, cpu);
        found = augment(matching, matching->holder[cpu]);
    }
    if (found) {
        bits_put(matching->taken, cpu);
        matching->holder[cpu] = thread;
    }
    return found;
}

bool cpu_matching_crowded(const uint64_t *usable, size_t threads, size_t words, uint64_t *crowded)
{
    size_t bytes = words * sizeof *crowded;
    auto_free uint64_t *sets = xcalloc(2, bytes);
    auto_free size_t *holder = xcalloc(words * WORD_BITS, sizeof *holder);
    memset(crowded, 0, bytes);
    struct matching matching = {words, usable, sets, sets + words, holder};
    for (size_t i = 0; i < threads; i++) {
        if (augment(&matching, i))
            memcpy(matching.visited, crowded, bytes);
        else
            memcpy(crowded, matching.visited, bytes);
    }
    return bits_meet(crowded, crowded, words);
}
