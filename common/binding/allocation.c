/* slurmd lists a node's CPUs in hwloc's logical order, and gives abstract core N the `width`
 * entries from N * `stride`, wrapping at the end of the list.
 *
 *   The node's definition                      width           stride
 *   the real topology                          real threads    real threads
 *   CPUs=N alone, N being its threads          1               1
 *   another ThreadsPerCore, Slurm 22.05        as configured   as configured
 *   another ThreadsPerCore, Slurm 26.05        as configured   real threads
 *
 * l3cache_as_socket and numa_node_as_socket regroup the cores but keep their order, and specialised
 * cores keep their numbers. Newer releases leave a hybrid processor's efficiency cores out.
 */
#include "binding/allocation.h"

#define MAX_WIDTH 16 /* threads of one core */

/* slurmd's list of CPUs. */
struct block_map {
    uint32_t *cpus;
    size_t count;
    size_t threads; /* per core, as slurmd computes it */
};

/* One possible translation. */
struct numbering {
    const struct block_map *map;
    size_t width, stride;
};

/* The CPUs that a set of translations have in common. */
struct agreement {
    size_t count; /* of the translations */
    struct ranges cpus, job_cpus;
    bool threads_as_cores;
};

static void block_map_free(struct block_map *map)
{
    free(map->cpus);
}

static void agreement_free(struct agreement *agreement)
{
    ranges_free(&agreement->cpus);
    ranges_free(&agreement->job_cpus);
}

/* Lists the cores that have at least `least` threads. As in slurmd, an entry stays at its own index
 * if the cores differ in size, or if its CPU's number is beyond the length of the list. */
static void block_map_make(struct block_map *map, const struct machine *machine, size_t least)
{
    size_t cores = 0, count = 0, index = 0;
    array_each (core, &machine->cores) {
        size_t threads = ranges_size(&core->cpus);
        cores += threads >= least;
        count += threads >= least ? threads : 0;
    }
    if (!cores || !count)
        return;
    map->cpus = xcalloc(count, sizeof *map->cpus);
    map->count = count;
    map->threads = count / cores;
    for (uint32_t i = 0; i < count; i++)
        map->cpus[i] = i;
    array_each (core, &machine->cores) {
        size_t thread = 0;
        if (ranges_size(&core->cpus) < least)
            continue;
        array_each (range, &core->cpus)
            for (uint32_t cpu = range->first; cpu <= range->last; cpu++, thread++)
                if (thread < map->threads && cpu < count)
                    map->cpus[index + thread] = cpu;
        index += map->threads;
    }
}

static void translate(const struct machine *machine, struct numbering numbering,
                      const struct ranges *cores, struct ranges *cpus)
{
    array_each (range, cores) {
        for (size_t core = range->first; core <= range->last && core < MAX_CPUS; core++) {
            for (size_t thread = 0; thread < numbering.width; thread++) {
                uint32_t cpu =
                    numbering.map->cpus[(core * numbering.stride + thread) % numbering.map->count];
                if (cpu < machine->cpu_limit && machine->core_of[cpu] >= 0)
                    ranges_add(cpus, cpu, cpu);
            }
        }
    }
}

static void agree(struct agreement *agreement, const struct ranges *cpus,
                  const struct ranges *job_cpus, bool threads_as_cores)
{
    if (!agreement->count++) {
        ranges_add_all(&agreement->cpus, cpus);
        ranges_add_all(&agreement->job_cpus, job_cpus);
    }
    cpus_keep_only(&agreement->cpus, cpus);
    cpus_keep_only(&agreement->job_cpus, job_cpus);
    agreement->threads_as_cores |= threads_as_cores;
}

static bool contains(const struct ranges *set, const struct ranges *part)
{
    return ranges_overlap(set, part) == ranges_size(part);
}

/* The translations, by how well they explain the tasks' masks. */
struct candidates {
    struct agreement within_step, within_job, all;
};

static void consider(struct candidates *candidates, const struct machine *machine,
                     const struct cpu_allocation *allocation, const struct ranges *launched,
                     struct numbering numbering)
{
    auto_ranges struct ranges cpus = {0}, job_cpus = {0};
    bool threads_as_cores = numbering.stride < numbering.map->threads;
    translate(machine, numbering, &allocation->cores, &cpus);
    translate(machine, numbering, &allocation->job_cores, &job_cpus);
    agree(&candidates->all, &cpus, &job_cpus, threads_as_cores);
    if (contains(&job_cpus, launched))
        agree(&candidates->within_job, &cpus, &job_cpus, threads_as_cores);
    if (contains(&cpus, launched))
        agree(&candidates->within_step, &cpus, &job_cpus, threads_as_cores);
}

static void consider_map(struct candidates *candidates, const struct machine *machine,
                         const struct cpu_allocation *allocation, const struct ranges *launched,
                         const struct block_map *map)
{
    /* Slurm may count one CPU for a core of several threads, but never more than it has. */
    int64_t cores = max64((int64_t)ranges_size(&allocation->cores), 1);
    size_t least = (size_t)min64(max64(allocation->cpu_count / cores, 1), MAX_WIDTH);
    for (size_t width = least; map->count && (width == least || width <= map->threads); width++) {
        if (width != least && map->threads % width)
            continue;
        consider(candidates, machine, allocation, launched, (struct numbering){map, width, width});
        if (width != map->threads)
            consider(candidates, machine, allocation, launched,
                     (struct numbering){map, width, map->threads});
    }
}

bool cpu_allocation_resolve(const struct machine *machine, const struct cpu_allocation *allocation,
                            const struct ranges *launched, struct ranges *cpus,
                            struct ranges *job_cpus)
{
    CLEANUP(block_map_free) struct block_map whole = {0}, large_cores = {0};
    auto_ranges struct ranges everything = {0};
    struct candidates candidates = {0};
    size_t most_threads = 0;
    array_each (core, &machine->cores)
        most_threads = (size_t)max64((int64_t)most_threads, (int64_t)ranges_size(&core->cpus));
    block_map_make(&whole, machine, 1);
    block_map_make(&large_cores, machine, most_threads);
    consider_map(&candidates, machine, allocation, launched, &whole);
    if (large_cores.count != whole.count)
        consider_map(&candidates, machine, allocation, launched, &large_cores);

    /* Tasks that Slurm did not bind may run anywhere, so their masks are no evidence. */
    machine_all_cpus(machine, &everything);
    bool bound = launched->count && !contains(launched, &everything);
    struct agreement *best = bound && candidates.within_step.count  ? &candidates.within_step
                             : bound && candidates.within_job.count ? &candidates.within_job
                                                                    : &candidates.all;
    if (bound && best == &candidates.all) { /* Slurm used a translation that is not known here */
        cpus_keep_only(&best->cpus, launched);
        cpus_keep_only(&best->job_cpus, launched);
    }
    ranges_add_all(cpus, &best->cpus);
    ranges_add_all(job_cpus, &best->job_cpus);
    bool threads_as_cores = best->threads_as_cores;
    agreement_free(&candidates.within_step);
    agreement_free(&candidates.within_job);
    agreement_free(&candidates.all);
    return threads_as_cores;
}

void cpu_allocation_free(struct cpu_allocation *allocation)
{
    ranges_free(&allocation->cores);
    ranges_free(&allocation->job_cores);
}
