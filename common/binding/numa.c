/* Ranks that float across NUMA nodes, straddle them needlessly, or have their memory on another. */
#include "binding/judge.h"

#define MIN_MEMORY (64 * MB) /* less than this fits in the caches */

struct numa_map {
    const struct judge *judge;
    uint64_t *domains;          /* a set of cores for each */
    uint64_t shared[MAX_WORDS]; /* cores that several ranks may use */
};

static const uint64_t *cores_in(const struct numa_map *map, size_t domain)
{
    return map->domains + domain * map->judge->words;
}

static size_t domains_under(const struct numa_map *map, const uint64_t *cores, struct ranges *nodes,
                            int64_t *bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < map->judge->machine->domains.count; i++) {
        if (!bits_meet(cores, cores_in(map, i), map->judge->words))
            continue;
        count++;
        if (nodes)
            ranges_add_all(nodes, &map->judge->machine->domains.at[i].nodes);
        if (bytes)
            *bytes += map->judge->machine->domains.at[i].bytes;
    }
    return count;
}

/* Whether the scheduler can move a busy thread to another domain. Pinned threads stay with their
 * memory. */
static bool can_migrate(const struct numa_map *map, const struct placed_rank *rank)
{
    array_each (thread, &rank->busy) {
        if (ranges_equal(&thread->cpus, &rank->cpus))
            return domains_under(map, cores_of(map->judge, rank), NULL, NULL) > 1;
        uint64_t cores[MAX_WORDS] = {0};
        put_cores(map->judge->machine, &thread->cpus, cores);
        if (domains_under(map, cores, NULL, NULL) > 1)
            return true;
    }
    return !rank->busy.count;
}

/* Whether every rank this wide could have had a domain's cores. */
static bool would_fit(const struct numa_map *map, size_t width, const size_t *at_least)
{
    size_t room = 0;
    for (size_t i = 0; width && i < map->judge->machine->domains.count; i++)
        room += bits_common(cores_in(map, i), map->judge->allocated, map->judge->words) / width;
    return room >= at_least[width];
}

static bool in_one_package(const struct judge *judge, const uint64_t *cores)
{
    int package = -1;
    for (size_t core = 0; core < judge->machine->cores.count; core++) {
        if (bits_has(cores, core) && package >= 0 &&
            judge->machine->cores.at[core].package != package)
            return false;
        package = bits_has(cores, core) ? judge->machine->cores.at[core].package : package;
    }
    return true;
}

static void report_span(const struct numa_map *map, const char *code, enum severity severity,
                        const struct ranges *ranks, const char *does, const char *more)
{
    const struct judge *judge = map->judge;
    auto_ranges struct ranges nodes = {0};
    uint64_t cores[MAX_WORDS] = {0};
    if (!ranks->count)
        return;
    array_each (rank, judge->placement)
        for (size_t i = 0; !rank->other_step && i < judge->words; i++)
            cores[i] |= ranges_has(ranks, rank->rank) ? cores_of(judge, rank)[i] : 0;
    domains_under(map, cores, &nodes, NULL);
    struct finding *finding =
        findings_add(judge->out, code, severity, BLAME_JOB, "%s %s %s%s",
                     counted("rank", ranks).text, does, counted("NUMA node", &nodes).text, more);
    finding_set_ranks(finding, ranks);
    finding_set_text(finding, "numa_nodes", ranges_label(&nodes).text);
    advise_by_launcher(
        judge, finding, "Memory on another NUMA node is slower. Keep each rank on one",
        (const char *[]){"srun --cpu-bind=cores --distribution=block:block",
                         "mpirun --map-by numa --bind-to numa", "mpiexec -bind-to numa"});
}

static void judge_spans(const struct numa_map *map)
{
    const struct judge *judge = map->judge;
    const struct asked *asked = &judge->placement->asked;
    enum grain grain = asked_grain(asked);
    auto_ranges struct ranges floating = {0}, split = {0};
    auto_free size_t *at_least =
        xcalloc(judge->machine->cores.count + 2, sizeof *at_least); /* ranks, by width */
    array_each (rank, judge->placement)
        at_least[bits_common(cores_of(judge, rank), cores_of(judge, rank), judge->words)] +=
            !rank->other_step;
    for (size_t width = judge->machine->cores.count; width > 0; width--)
        at_least[width] += at_least[width + 1];
    array_each (rank, judge->placement) {
        const uint64_t *cores = cores_of(judge, rank);
        if (rank->other_step || domains_under(map, cores, NULL, NULL) < 2 ||
            (grain == GRAIN_SOCKETS && in_one_package(judge, cores)))
            continue;
        size_t width = bits_common(cores, cores, judge->words);
        bool has_all = bits_within(judge->allocated, cores, judge->words) &&
                       asked->cpus_per_task <
                           (int64_t)(asked->one_thread_per_core ? width : ranges_size(&rank->cpus));
        bool overlaps = bits_meet(cores, map->shared, judge->words);
        if ((has_all || overlaps) && can_migrate(map, rank))
            ranges_add(&floating, rank->rank, rank->rank);
        else if (!overlaps && would_fit(map, width, at_least) &&
                 (!rank->launched.count || ranges_equal(&rank->launched, &rank->cpus) ||
                  rank->busy.count < 2))
            ranges_add(&split, rank->rank, rank->rank);
    }
    report_span(map, CODE_BINDING_UNBOUND, grain >= GRAIN_THREADS ? SEVERITY_WARN : SEVERITY_INFO,
                &floating, verb(&floating, "floats across", "float across"),
                grain >= GRAIN_THREADS ? ", though binding was asked for" : "");
    report_span(map, CODE_BINDING_SPLIT_NUMA, SEVERITY_WARN, &split,
                verb(&split, "straddles", "straddle"),
                verb(&split, ", though it would fit in one", ", though each would fit in one"));
}

static void judge_memory(const struct numa_map *map)
{
    auto_ranges struct ranges ranks = {0}, far = {0};
    int64_t all_bytes = 0, far_bytes = 0;
    bool by_policy = false;
    array_each (rank, map->judge->placement) {
        auto_ranges struct ranges near = {0}, away = {0};
        int64_t room = 0, total = 0, remote = 0;
        if (rank->other_step || (!rank->policy.count && !rank->memory.count) ||
            !domains_under(map, cores_of(map->judge, rank), &near, &room))
            continue;
        array_each (place, &rank->memory) {
            total += place->bytes;
            remote += ranges_has(&near, place->node) ? 0 : place->bytes;
            if (!ranges_has(&near, place->node))
                ranges_add(&away, place->node, place->node);
        }
        bool bound_away = rank->policy.count && !ranges_overlap(&rank->policy, &near);
        if (!bound_away && (total < MIN_MEMORY || remote <= total / 2 || (room && total > room)))
            continue;
        ranges_add(&ranks, rank->rank, rank->rank);
        ranges_add_all(&far, bound_away ? &rank->policy : &away);
        by_policy |= bound_away;
        all_bytes += total;
        far_bytes += remote;
    }
    if (!ranks.count)
        return;
    struct finding *finding =
        by_policy ? findings_add(map->judge->out, CODE_BINDING_REMOTE_MEMORY, SEVERITY_WARN,
                                 BLAME_JOB, "the memory of %s is bound to %s, far from %s CPUs",
                                 counted("rank", &ranks).text, counted("NUMA node", &far).text,
                                 verb(&ranks, "its", "their"))
                  : findings_add(map->judge->out, CODE_BINDING_REMOTE_MEMORY, SEVERITY_WARN,
                                 BLAME_JOB, "%s of the %s of %s is on %s, far from %s CPUs",
                                 text_size(far_bytes).text, text_size(all_bytes).text,
                                 counted("rank", &ranks).text, counted("NUMA node", &far).text,
                                 verb(&ranks, "its", "their"));
    finding_set_ranks(finding, &ranks);
    finding_set_text(finding, "numa_nodes", ranges_label(&far).text);
    finding_set_number(finding, "remote_bytes", far_bytes);
    advise_by_launcher(map->judge, finding, "Keep memory near",
                       (const char *[]){"srun --mem-bind=local", "mpirun numactl --localalloc",
                                        "mpiexec -membind firsttouch"});
}

void numa_judge(const struct judge *judge)
{
    const struct machine *machine = judge->machine;
    auto_free uint64_t *domains =
        xcalloc(machine->domains.count + 1, judge->words * sizeof *domains);
    struct numa_map map = {judge, domains};
    uint64_t used[MAX_WORDS] = {0};
    if (machine->domains.count < 2)
        return;
    for (size_t core = 0; core < machine->cores.count; core++)
        if (machine->cores.at[core].domain >= 0)
            bits_put(domains + (size_t)machine->cores.at[core].domain * judge->words, core);
    array_each (rank, judge->placement) {
        for (size_t i = 0; !rank->other_step && i < judge->words; i++) {
            map.shared[i] |= used[i] & cores_of(judge, rank)[i];
            used[i] |= cores_of(judge, rank)[i];
        }
    }
    if (judge->placement->ranks_per_task <= 1) /* otherwise the mask is sized for the whole task */
        judge_spans(&map);
    judge_memory(&map);
}
