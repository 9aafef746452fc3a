/* Ranks that share a core while another idles, and busy threads that outnumber their CPUs. */
#include <stdio.h>

#include "binding/judge.h"

/* The checked ranks that compete for the same cores or CPUs. */
struct contention {
    struct ranges ranks, cpus;
    const char *other_step; /* another step that competes with them */
    size_t threads, most_threads;
    int64_t waited, timed;
    bool narrowed; /* a rank's threads have fewer CPUs than it was launched with */
    size_t processes, other_threads;
    int last_pid;
    bool has_workers;  /* it includes a script, or a rank with worker processes */
    bool may_be_burst; /* the same, counting other steps' ranks too */
    struct {
        uint64_t *at;
        size_t count;
    } programs; /* of each of its threads */
};

static void contention_free(struct contention *group)
{
    ranges_free(&group->ranks);
    ranges_free(&group->cpus);
    free(group->programs.at);
}

static void contention_add(struct contention *group, const struct placed_rank *rank,
                           const struct ranges *cpus, const struct busy_thread *thread)
{
    if (rank->other_step) { /* other steps' ranks come last in the placement */
        if (ranges_overlap(cpus, &group->cpus) || !thread) {
            group->other_step = rank->other_step;
            group->other_threads++;
            group->may_be_burst |= rank->has_workers || rank->script;
        }
        return;
    }
    group->has_workers |= rank->has_workers || rank->script;
    group->may_be_burst |= group->has_workers;
    group->processes += !thread || thread == rank->busy.at || thread->pid != group->last_pid;
    group->last_pid = thread ? thread->pid : 0;
    if (thread)
        *array_push(&group->programs) = thread->program;
    ranges_add(&group->ranks, rank->rank, rank->rank);
    ranges_add_all(&group->cpus, cpus);
    group->threads++;
    group->most_threads = (size_t)max64((int64_t)group->most_threads, (int64_t)rank->busy.count);
    group->narrowed |= ranges_size(&rank->cpus) < ranges_size(&rank->launched);
    if (thread && thread->waited >= 0) {
        group->waited += thread->waited;
        group->timed++;
    }
}

/* The allocated CPUs of cores that no rank may use. `of_job` widens that from the step to its job.
 */
static void find_idle(const struct judge *judge, bool of_job, struct ranges *idle)
{
    uint64_t used[MAX_WORDS] = {0};
    auto_ranges struct ranges allocated = {0};
    ranges_add_all(&allocated, &judge->placement->allocated);
    if (of_job)
        ranges_add_all(&allocated, &judge->placement->job_cpus);
    array_each (rank, judge->placement)
        for (size_t i = 0; i < judge->words; i++)
            used[i] |= cores_of(judge, rank)[i];
    for (size_t core = 0; core < judge->machine->cores.count; core++)
        if (!bits_has(used, core))
            ranges_add_all(idle, &judge->machine->cores.at[core].cpus);
    cpus_keep_only(idle, &allocated);
}

static struct finding *report(const struct judge *judge, const char *code, struct buf *text,
                              const struct contention *group, const struct ranges *idle)
{
    if (group->other_step)
        buf_printf(text, " with %s", group->other_step);
    if (idle->count)
        buf_printf(text, " while allocated %s %s", counted("CPU", idle).text,
                   verb(idle, "idles", "idle"));
    int64_t percent = group->timed ? (group->waited / group->timed + 5) / 10 : 0;
    if (percent)
        buf_printf(text, ", waiting for a CPU %lld%% of the time", (long long)percent);
    struct finding *finding =
        findings_add(judge->out, code, SEVERITY_WARN, BLAME_JOB, "%s", buf_text(text));
    if (!judges_script(judge))
        finding_set_ranks(finding, &group->ranks);
    finding_set_text(finding, "cpus", ranges_label(&group->cpus).text);
    if (idle->count)
        finding_set_text(finding, "idle_cpus", ranges_label(idle).text);
    if (group->timed)
        finding_set_number(finding, "waited_percent", percent);
    if (group->other_step && judges_script(judge))
        finding_advise(finding, "Give the script's own programs CPUs that nothing else uses: ask "
                                "for more, or start them with srun --exact.");
    else if (group->other_step)
        advise_by_launcher(
            judge, finding, "Keep runs that go side by side apart",
            (const char *[]){"srun --exact --cpu-bind=cores, without --overlap",
                             "mpirun --bind-to none, or a --cpu-set for each",
                             "mpiexec -bind-to none, or a -bind-to user:LIST for each"});
    return finding;
}

/* Slurm's options place tasks, so they cannot separate the ranks of one task. */
static bool advise_on_shared_task(const struct judge *judge, struct finding *finding,
                                  const struct contention *group)
{
    size_t ranks = judge->placement->ranks_per_task;
    if (ranks <= 1)
        return false;
    if (!group->narrowed && !group->other_step)
        finding_advise(finding,
                       "One task starts %zu ranks, which inherit its CPUs. Give it enough for "
                       "all, in sbatch and in srun: --cpus-per-task=%zu",
                       ranks, ranks * (size_t)max64((int64_t)group->most_threads, 1));
    return true;
}

static void judge_cores(const struct judge *judge, struct contention *group)
{
    uint64_t crowded[MAX_WORDS], own[MAX_WORDS] = {0};
    auto_ranges struct ranges idle = {0};
    auto_buf struct buf text = {0};
    if (!cpu_matching_crowded(judge->cores, judge->placement->count, judge->words, crowded))
        return;
    array_each (rank, judge->placement) {
        if (!bits_within(cores_of(judge, rank), crowded, judge->words) ||
            (rank->other_step && !bits_meet(cores_of(judge, rank), own, judge->words)))
            continue;
        contention_add(group, rank, &rank->cpus, rank->other_step ? NULL : rank->busy.at);
        for (size_t i = 0; !rank->other_step && i < judge->words; i++)
            own[i] |= cores_of(judge, rank)[i];
    }
    find_idle(judge, group->other_step, &idle);
    if (!idle.count || !group->ranks.count) {
        ranges_free(&group->ranks);
        return;
    }
    size_t cores = bits_common(own, own, judge->words);
    buf_printf(&text, "%s %s ", counted("rank", &group->ranks).text,
               verb(&group->ranks, "shares", "share"));
    if (ranges_size(&group->cpus) > cores)
        buf_printf(&text, "%zu %s (%s)", cores, text_plural(cores, "core", "cores"),
                   counted("CPU", &group->cpus).text);
    else
        buf_puts(&text, counted("CPU", &group->cpus).text);
    struct finding *finding = report(judge, CODE_BINDING_SHARED_CORE, &text, group, &idle);
    if (!advise_on_shared_task(judge, finding, group) && !group->other_step)
        advise_by_launcher(judge, finding, "Give each rank a core of its own",
                           (const char *[]){"srun --cpu-bind=cores",
                                            "mpirun --map-by core --bind-to core",
                                            "mpiexec -bind-to core"});
    if (!group->other_step && judge->placement->threads_as_cores &&
        judge->placement->launcher == BY_SRUN && judge->placement->ranks_per_task <= 1)
        finding_advise(finding,
                       "If Slurm counts each hardware thread of this node as a core, add: "
                       "--cpus-per-task=%llu",
                       (unsigned long long)ranges_size(&judge->machine->cores.at[0].cpus));
    if (group->narrowed)
        finding_advise(finding, "They pinned themselves after the launch: see OMP_PROC_BIND, "
                                "OMP_PLACES and any taskset.");
}

static size_t thread_count_of(const struct placement *placement, const struct placed_rank *rank)
{
    return placement->observed ? rank->busy.count : 1;
}

static const struct ranges *thread_cpus(const struct placement *placement,
                                        const struct placed_rank *rank, size_t i)
{
    return placement->observed ? &rank->busy.at[i].cpus : &rank->cpus;
}

static void put_cpus(const struct ranges *cpus, size_t limit, uint64_t *set)
{
    array_each (range, cpus)
        for (size_t cpu = range->first; cpu <= range->last && cpu < limit;) {
            bool whole_word = cpu % WORD_BITS == 0 && cpu + WORD_BITS - 1 <= range->last &&
                              cpu + WORD_BITS <= limit;
            set[cpu / WORD_BITS] |= whole_word ? UINT64_MAX : UINT64_C(1) << cpu % WORD_BITS;
            cpu += whole_word ? WORD_BITS : 1;
        }
}

static void find_crowded_threads(const struct judge *judge, struct contention *group)
{
    const struct placement *placement = judge->placement;
    size_t threads = 0, words = bits_words(judge->machine->cpu_limit);
    uint64_t crowded[MAX_WORDS];
    array_each (rank, placement)
        threads += thread_count_of(placement, rank);
    auto_free uint64_t *usable = xcalloc(threads, words * sizeof *usable);
    uint64_t *set = usable;
    array_each (rank, placement)
        for (size_t i = 0; i < thread_count_of(placement, rank); i++, set += words)
            put_cpus(thread_cpus(placement, rank, i), judge->machine->cpu_limit, set);
    if (!cpu_matching_crowded(usable, threads, words, crowded))
        return;
    set = usable;
    array_each (rank, placement)
        for (size_t i = 0; i < thread_count_of(placement, rank); i++, set += words)
            if (bits_within(set, crowded, words))
                contention_add(group, rank, thread_cpus(placement, rank, i),
                               placement->observed ? &rank->busy.at[i] : NULL);
}

static void advise_on_threads(const struct judge *judge, struct finding *finding,
                              const struct contention *group)
{
    char ways[3][64];
    snprintf(ways[BY_SRUN], sizeof *ways, "%s--cpus-per-task=%zu",
             judges_script(judge) ? "" : "srun ", group->most_threads);
    snprintf(ways[BY_OPEN_MPI], sizeof *ways, "mpirun --map-by slot:PE=%zu", group->most_threads);
    snprintf(ways[BY_MPICH], sizeof *ways, "mpiexec -bind-to core:%zu", group->most_threads);
    if (group->narrowed)
        finding_advise(finding,
                       "The threads were pinned after the launch, or inherit one thread's CPU: set "
                       "OMP_PROC_BIND=spread OMP_PLACES=cores, or unset those, GOMP_CPU_AFFINITY "
                       "and KMP_AFFINITY.");
    else if (!advise_on_shared_task(judge, finding, group))
        advise_by_launcher(judge, finding, "Give each thread a CPU",
                           (const char *[]){ways[0], ways[1], ways[2]});
    finding_advise(
        finding, "Or start fewer threads: OMP_NUM_THREADS=%lld",
        (long long)max64((int64_t)(ranges_size(&group->cpus) / ranges_size(&group->ranks)), 1));
}

static void advise_on_workers(const struct judge *judge, struct finding *finding,
                              const struct contention *group)
{
    char ways[3][80];
    size_t wanted = group->most_threads;
    uint64_t each =
        (uint64_t)max64((int64_t)(ranges_size(&group->cpus) / ranges_size(&group->ranks)), 1);
    snprintf(ways[BY_SRUN], sizeof *ways, "%s--cpus-per-task=%zu",
             judges_script(judge) ? "" : "srun ", wanted);
    snprintf(ways[BY_OPEN_MPI], sizeof *ways, "mpirun --bind-to none, or --map-by slot:PE=%zu",
             wanted);
    snprintf(ways[BY_MPICH], sizeof *ways, "mpiexec -bind-to none, or -bind-to core:%zu", wanted);
    if (group->narrowed)
        finding_advise(finding,
                       "They were pinned after the launch, or inherit a pinned parent's CPUs: "
                       "look for taskset, numactl, sched_setaffinity and OMP_PROC_BIND.");
    else if (!advise_on_shared_task(judge, finding, group))
        advise_by_launcher(judge, finding,
                           "Workers inherit their parent's CPUs. Give it enough for all",
                           (const char *[]){ways[0], ways[1], ways[2]});
    if (group->threads > group->processes)
        finding_advise(finding, "Or give each worker one thread: OMP_NUM_THREADS=1");
    else
        finding_advise(
            finding,
            "Or start at most %llu %s: os.cpu_count() and detectCores() count the whole node.",
            (unsigned long long)each, text_plural(each, "worker", "workers"));
}

static int compare_programs(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* The most threads that any one program has in the contending group. */
static size_t largest_program(struct contention *group)
{
    size_t most = 0, run = 0;
    array_sort(&group->programs, compare_programs);
    array_each (program, &group->programs) {
        run = run && *program == program[-1] ? run + 1 : 1;
        most = run > most ? run : most;
    }
    return most;
}

/* Where no allocated CPU idles, a few processes too many are normal and waste nothing: a pool with
 * its parent, make -j with one extra, or the different programs of a pipeline. */
static bool is_tolerable(const struct judge *judge, struct contention *group)
{
    enum { EXTRA_PROGRAMS = 2 }; /* for each rank */
    size_t cpus = ranges_size(&group->cpus), threads = group->threads + group->other_threads;
    if (!group->has_workers || (group->other_step && !judges_script(judge)) ||
        (group->processes == 1 && group->threads > cpus))
        return false;
    return 2 * threads < 3 * cpus ||
           (largest_program(group) <= cpus &&
            threads <= cpus + EXTRA_PROGRAMS * ranges_size(&group->ranks));
}

static void judge_threads(const struct judge *judge, const struct contention *on_cores)
{
    CLEANUP(contention_free) struct contention group = {0};
    auto_ranges struct ranges idle = {0};
    auto_buf struct buf text = {0};
    find_crowded_threads(judge, &group);
    bool threaded = group.most_threads > 1, forked = group.processes > ranges_size(&group.ranks);
    if (!group.ranks.count ||
        (!threaded && ranges_overlap(&group.ranks, &on_cores->ranks) == ranges_size(&group.ranks)))
        return;
    find_idle(judge, group.other_step, &idle);
    if (!idle.count && is_tolerable(judge, &group))
        return;
    if (forked && group.threads > group.processes)
        buf_printf(&text, "%zu busy threads in %zu processes of ", group.threads, group.processes);
    else if (forked)
        buf_printf(&text, "%zu busy processes of ", group.processes);
    else if (threaded)
        buf_printf(&text, "%zu busy %s of ", group.threads,
                   text_plural(group.threads, "thread", "threads"));
    buf_printf(&text, "%s %s %s", text_or(judges_script(judge), counted("rank", &group.ranks).text),
               text_plural(group.threads, "shares", "share"), counted("CPU", &group.cpus).text);
    struct finding *finding = report(judge, CODE_BINDING_OVERSUBSCRIBED, &text, &group, &idle);
    finding_set_number(finding, "busy_threads", (int64_t)group.threads);
    if (group.may_be_burst)
        finding_set_number(finding, "busy_processes", (int64_t)group.processes);
    if (forked)
        advise_on_workers(judge, finding, &group);
    else if (threaded)
        advise_on_threads(judge, finding, &group);
    else if (!advise_on_shared_task(judge, finding, &group) && !group.other_step)
        advise_by_launcher(
            judge, finding, "Start no more ranks than there are CPUs, and give each its own,",
            (const char *[]){"srun --ntasks-per-node=N --cpu-bind=threads",
                             "mpirun -n N --bind-to hwthread", "mpiexec -n N -bind-to hwthread"});
}

void sharing_judge(const struct judge *judge)
{
    CLEANUP(contention_free) struct contention on_cores = {0};
    if (!judges_script(judge))
        judge_cores(judge, &on_cores);
    judge_threads(judge, &on_cores);
}
