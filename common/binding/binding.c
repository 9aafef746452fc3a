/* Runs the binding checks in turn: sharing, NUMA, and what was asked for. */
#include "binding/judge.h"

/* A burst, such as a short compile, gets longer to pass when it leaves no allocated CPU idle. */
#define SUSTAINED_WITH_IDLE_CPUS (6 * SECOND)
#define SUSTAINED (12 * SECOND)
#define SUSTAINED_ON_GPU (30 * SECOND)

void put_cores(const struct machine *machine, const struct ranges *cpus, uint64_t *set)
{
    array_each (range, cpus)
        for (size_t cpu = range->first; cpu <= range->last && cpu < machine->cpu_limit; cpu++)
            if (machine->core_of[cpu] >= 0)
                bits_put(set, (size_t)machine->core_of[cpu]);
}

struct ranges_label counted(const char *one, const struct ranges *set)
{
    struct ranges_label label;
    auto_free char *text = text_format("%s%s %s", one, verb(set, "", "s"), ranges_label(set).text);
    text_set(label.text, text);
    return label;
}

void advise_by_launcher(const struct judge *judge, struct finding *finding, const char *aim,
                        const char *const ways[3])
{
    finding_advise(finding, "%s with: %s", aim, ways[judge->placement->launcher]);
}

void binding_judge(const struct machine *machine, const struct placement *placement,
                   struct findings *out)
{
    size_t words = bits_words(machine->cores.count);
    auto_free uint64_t *sets = xcalloc(placement->count + 1, words * sizeof *sets);
    if (!machine->cores.count)
        return;
    struct judge judge = {machine, placement, words, sets + words, sets, out};
    put_cores(machine, &placement->allocated, judge.allocated);
    for (size_t i = 0; i < placement->count; i++) {
        uint64_t *cores = judge.cores + i * words;
        if (i && ranges_equal(&placement->at[i].cpus, &placement->at[i - 1].cpus))
            memcpy(cores, cores - words, words * sizeof *cores);
        else
            put_cores(machine, &placement->at[i].cpus, cores);
    }
    if (!placement->asked.overcommit)
        sharing_judge(&judge);
    /* A script does not choose its mask, and is not expected to bind itself. */
    if (judges_script(&judge))
        return;
    numa_judge(&judge);
    asked_judge(&judge);
}

bool binding_may_be_burst(const struct finding *finding)
{
    return finding_evidence(finding, "busy_processes") ||
           text_equal(finding->code, CODE_BINDING_GPU_SHARED);
}

bool binding_is_sustained(const struct finding *finding, int64_t elapsed)
{
    if (text_equal(finding->code, CODE_BINDING_GPU_SHARED))
        return elapsed >= SUSTAINED_ON_GPU;
    return elapsed >=
           (finding_evidence(finding, "idle_cpus") ? SUSTAINED_WITH_IDLE_CPUS : SUSTAINED);
}

void placed_rank_free(struct placed_rank *rank)
{
    array_each (thread, &rank->busy)
        ranges_free(&thread->cpus);
    free(rank->busy.at);
    free(rank->memory.at);
    ranges_free(&rank->cpus);
    ranges_free(&rank->launched);
    ranges_free(&rank->gpus);
    ranges_free(&rank->policy);
}

void placement_free(struct placement *placement)
{
    array_each (rank, placement)
        placed_rank_free(rank);
    free(placement->at);
    ranges_free(&placement->allocated);
    ranges_free(&placement->job_cpus);
    *placement = (struct placement){0};
}
