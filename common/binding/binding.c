/* Ranks share a core needlessly when fewer of them can have a core to themselves than there are
 * both ranks and allocated cores. That is a matching of ranks to cores, so floating ranks,
 * overcommitted nodes and ranks on every hyperthread all come out right with no special case. */
#include "binding/binding.h"

#include "base/text.h"

#define WORD_BITS 64

struct matching {
    size_t words;     /* in a set of cores */
    uint64_t *usable; /* a set for each rank */
    uint64_t *taken, *visited, *allocated;
    size_t *holder; /* by core, where taken */
};

static bool has(const uint64_t *set, size_t core)
{
    return set[core / WORD_BITS] >> core % WORD_BITS & 1;
}

static void put(uint64_t *set, size_t core)
{
    set[core / WORD_BITS] |= UINT64_C(1) << core % WORD_BITS;
}

static void put_cores(const struct machine *machine, const struct ranges *cpus, uint64_t *set)
{
    array_each (range, cpus)
        for (size_t cpu = range->first; cpu <= range->last && cpu < machine->cpu_limit; cpu++)
            if (machine->core_of[cpu] >= 0)
                put(set, (size_t)machine->core_of[cpu]);
}

/* The first core in `set` that is not in `except`, or SIZE_MAX. */
static size_t first_core(const struct matching *matching, const uint64_t *set,
                         const uint64_t *except)
{
    for (size_t i = 0; i < matching->words; i++)
        if (set[i] & ~except[i])
            return i * WORD_BITS + (size_t)__builtin_ctzll(set[i] & ~except[i]);
    return SIZE_MAX;
}

/* Finds the rank a core, moving others if need be. Cores visited in vain stay marked: they are
 * the crowded ones, and no later search can get through them either. */
static bool seat(struct matching *matching, size_t rank)
{
    const uint64_t *usable = matching->usable + rank * matching->words;
    size_t core = first_core(matching, usable, matching->taken);
    bool found = core != SIZE_MAX;
    while (!found && (core = first_core(matching, usable, matching->visited)) != SIZE_MAX) {
        put(matching->visited, core);
        found = seat(matching, matching->holder[core]);
    }
    if (found) {
        put(matching->taken, core);
        matching->holder[core] = rank;
    }
    return found;
}

static void report(const struct machine *machine, const struct placement *placement,
                   const struct matching *matching, struct findings *out)
{
    auto_ranges struct ranges ranks = {0}, shared = {0}, idle = {0};
    size_t crowded = 0;
    for (size_t i = 0; i < placement->count; i++) {
        if (first_core(matching, matching->usable + i * matching->words, matching->visited) !=
            SIZE_MAX)
            continue;
        ranges_add(&ranks, placement->at[i].rank, placement->at[i].rank);
        array_each (range, &placement->at[i].cpus)
            ranges_add(&shared, range->first, range->last);
    }
    for (size_t core = 0; core < machine->cores.count; core++) {
        crowded += has(matching->visited, core);
        if (has(matching->allocated, core) && !has(matching->taken, core))
            array_each (range, &machine->cores.at[core].cpus)
                ranges_add(&idle, range->first, range->last);
    }
    if (!idle.count || !crowded)
        return;

    auto_free char *rank_list = ranges_text(&ranks), *cpus = ranges_text(&shared),
                   *idle_list = ranges_text(&idle);
    auto_free char *what =
        ranges_size(&shared) > crowded
            ? text_format("%zu %s (CPUs %s)", crowded, text_plural(crowded, "core", "cores"), cpus)
            : text_format("%s %s", text_plural(crowded, "CPU", "CPUs"), cpus);
    bool one = ranges_size(&idle) == 1;
    struct finding *finding =
        findings_add(out, "binding.shared-core", SEVERITY_WARN, BLAME_JOB,
                     "ranks %s share %s while allocated %s %s %s", rank_list, what,
                     one ? "CPU" : "CPUs", idle_list, one ? "idles" : "idle");
    finding_advise(finding, "Give each rank a core of its own with: srun --cpu-bind=cores");
    finding_set_ranks(finding, &ranks);
    finding_note(finding, "cpus", cpus);
    finding_note(finding, "idle_cpus", idle_list);
}

void binding_judge(const struct machine *machine, const struct placement *placement,
                   struct findings *out)
{
    size_t words = machine->cores.count / WORD_BITS + 1, bytes = words * sizeof(uint64_t);
    auto_free uint64_t *sets = calloc(placement->count + 4, bytes);
    auto_free size_t *holder = calloc(machine->cores.count + 1, sizeof *holder);
    if (!sets || !holder)
        return;
    struct matching matching = {words,        sets + 4 * words, sets,
                                sets + words, sets + 2 * words, holder};
    uint64_t *crowded = sets + 3 * words;
    put_cores(machine, &placement->allocated, matching.allocated);

    bool all_seated = true;
    for (size_t i = 0; i < placement->count; i++) {
        put_cores(machine, &placement->at[i].cpus, matching.usable + i * words);
        if (seat(&matching, i)) {
            memcpy(matching.visited, crowded, bytes);
        } else {
            memcpy(crowded, matching.visited, bytes);
            all_seated = false;
        }
    }
    if (!all_seated)
        report(machine, placement, &matching, out);
}

void placement_free(struct placement *placement)
{
    array_each (rank, placement)
        ranges_free(&rank->cpus);
    free(placement->at);
    ranges_free(&placement->allocated);
    *placement = (struct placement){0};
}
