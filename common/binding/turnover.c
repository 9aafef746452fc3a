/* A tick lists /proc, but reads only the processes that are new or were runnable at the start. */
#include "binding/turnover.h"

#include <stdio.h>

#include "base/io.h"

#define MAX_FOLLOWED 4096 /* live processes at one tick */
#define MAX_SAMPLES 65536
#define NO_RANK SIZE_MAX

struct known {
    int pid;
    size_t rank;
    bool followed, born, exited; /* born or exited during the survey */
};

/* A thread that was runnable at a tick. */
struct sample {
    size_t rank, tick;
    struct busy_thread thread;
};

struct turnover {
    int proc;
    size_t tick;
    struct {
        struct known *at;
        size_t count;
    } known; /* sorted by pid */
    struct {
        struct sample *at;
        size_t count;
    } samples;
    struct ranges cut_short; /* ranks that passed a limit */
};

static int compare_known(const void *a, const void *b)
{
    return ((const struct known *)a)->pid - ((const struct known *)b)->pid;
}

static struct known *find_among(struct known *list, size_t count, int pid)
{
    return count ? bsearch(&(struct known){.pid = pid}, list, count, sizeof *list, compare_known)
                 : NULL;
}

static struct known *find(const struct turnover *turnover, int pid)
{
    return find_among(turnover->known.at, turnover->known.count, pid);
}

struct turnover *turnover_new(int proc, const struct process_tree *tree,
                              const struct members *members)
{
    struct turnover *turnover = xcalloc(1, sizeof *turnover);
    turnover->proc = proc;
    for (size_t i = 0; i < tree->count; i++)
        *array_push(&turnover->known) = (struct known){tree->at[i].pid, NO_RANK};
    array_sort(&turnover->known, compare_known);
    array_each (member, members) {
        struct known *known = find(turnover, member->process.pid);
        if (known)
            *known = (struct known){known->pid, member->rank,
                                    member->process.runnable && !member->process.launcher};
    }
    return turnover;
}

/* /proc lists processes by pid, so the new ones are sorted too, and parents mostly come first. */
static void find_new(struct turnover *turnover)
{
    auto_closedir DIR *all = dir_open(turnover->proc, ".");
    size_t old = turnover->known.count;
    for (struct dirent *entry; all && (entry = dir_next(all));) {
        struct tree_process process;
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || find_among(turnover->known.at, old, pid) ||
            !process_tree_read_process(turnover->proc, pid, &process))
            continue;
        const struct known *parent = find_among(turnover->known.at, old, process.parent);
        if (!parent && turnover->known.count > old)
            parent =
                find_among(turnover->known.at + old, turnover->known.count - old, process.parent);
        struct known known = {pid, parent ? parent->rank : NO_RANK, .born = true};
        known.followed = known.rank != NO_RANK;
        *array_push(&turnover->known) = known;
    }
    if (turnover->known.count > old)
        array_sort(&turnover->known, compare_known);
}

static void cut_short(struct turnover *turnover, size_t rank)
{
    ranges_add(&turnover->cut_short, (uint32_t)rank, (uint32_t)rank);
}

static void add_sample(struct turnover *turnover, size_t rank, const struct tree_process *process,
                       int tid)
{
    struct sample sample = {
        rank, turnover->tick, {.waited = -1, .pid = process->pid, .program = process->program}};
    if (ranges_of_affinity(&sample.thread.cpus, tid) < 0) {
        ranges_free(&sample.thread.cpus);
    } else if (turnover->samples.count < MAX_SAMPLES) {
        *array_push(&turnover->samples) = sample;
    } else {
        ranges_free(&sample.thread.cpus);
        cut_short(turnover, rank);
    }
}

static void sample_threads(struct turnover *turnover, size_t rank,
                           const struct tree_process *process)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", process->pid);
    auto_closedir DIR *threads = dir_open(turnover->proc, path);
    for (struct dirent *entry; threads && (entry = dir_next(threads));) {
        struct tree_process thread;
        if (process_tree_read_process(dirfd(threads), (int)strtol(entry->d_name, NULL, 10),
                                      &thread) &&
            thread.runnable)
            add_sample(turnover, rank, process, thread.pid);
    }
}

void turnover_tick(struct turnover *turnover)
{
    size_t followed = 0;
    find_new(turnover);
    array_each (known, &turnover->known) {
        struct tree_process process;
        if (!known->followed || known->exited)
            continue;
        if (followed >= MAX_FOLLOWED) {
            cut_short(turnover, known->rank);
            continue;
        }
        known->exited = !process_tree_read_process(turnover->proc, known->pid, &process);
        if (known->exited || process.launcher)
            continue;
        followed++;
        if (known->born && process.threads > 1)
            sample_threads(turnover, known->rank, &process);
        else if (process.runnable)
            add_sample(turnover, known->rank, &process, process.pid);
    }
    turnover->tick++;
}

bool turnover_saw_exit(const struct turnover *turnover, int pid)
{
    const struct known *known = find(turnover, pid);
    return known && known->exited;
}

size_t turnover_typical_tick(const size_t counts[TURNOVER_TICKS])
{
    size_t best = SIZE_MAX;
    for (size_t tick = 0; tick < TURNOVER_TICKS; tick++) {
        size_t reached = 0;
        for (size_t other = 0; other < TURNOVER_TICKS; other++)
            reached += counts[other] >= counts[tick];
        if (reached * 4 >= (size_t)TURNOVER_TICKS * 3 &&
            (best == SIZE_MAX || counts[tick] > counts[best]))
            best = tick;
    }
    return best;
}

/* A process that lived through the whole survey is judged by its CPU time instead. */
static bool is_short_lived(const struct turnover *turnover, const struct sample *sample)
{
    const struct known *known = find(turnover, sample->thread.pid);
    return known && (known->born || known->exited) && sample->tick < TURNOVER_TICKS;
}

void turnover_add_busy(struct turnover *turnover, struct placement *placement)
{
    auto_free size_t *counts = xcalloc(placement->count, TURNOVER_TICKS * sizeof *counts);
    for (size_t i = 0; i < placement->count; i++)
        placement->at[i].incomplete |= ranges_has(&turnover->cut_short, (uint32_t)i);
    array_each (sample, &turnover->samples)
        if (is_short_lived(turnover, sample))
            counts[sample->rank * TURNOVER_TICKS + sample->tick]++;
    array_each (sample, &turnover->samples) {
        struct placed_rank *rank = &placement->at[sample->rank];
        if (!is_short_lived(turnover, sample) ||
            sample->tick != turnover_typical_tick(counts + sample->rank * TURNOVER_TICKS))
            continue;
        *array_push(&rank->busy) = sample->thread;
        sample->thread.cpus = (struct ranges){0};
        rank->has_workers = true;
    }
}

void turnover_free(struct turnover *turnover)
{
    array_each (sample, &turnover->samples)
        ranges_free(&sample->thread.cpus);
    ranges_free(&turnover->cut_short);
    free(turnover->samples.at);
    free(turnover->known.at);
    free(turnover);
}
