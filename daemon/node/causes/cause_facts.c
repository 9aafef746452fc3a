/* A short first window finds out whether any rank is delayed or asleep. Only then does the second
 * read every thread of the node, or sample that rank's state. */
#include "node/causes/cause_facts.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "procfs/procfile.h"
#include "procfs/stat.h"
#include "procfs/sysfs.h"

#define FIRST_WINDOW 500
#define TICK 100
#define TICKS 20
#define MIN_BUSY_PERCENT 2
#define CPU_FOLDER "sys/devices/system/cpu/cpu%d/"

/* A thread's schedstat, in milliseconds. */
struct thread_times {
    int pid, tid;
    int64_t running, delayed;
};

/* Sorted by thread id. */
struct sample {
    struct thread_times *at;
    size_t count;
    int64_t time;
};

/* What is kept of a rank from the start of the second window. */
struct baseline {
    bool sleeps;
    int64_t major_faults, throttles;
};

static bool parse_times(const char *line, struct thread_times *times)
{
    char *end;
    times->running = (int64_t)(strtoull(line, &end, 10) / 1000000);
    times->delayed = (int64_t)(strtoull(end, NULL, 10) / 1000000);
    return end != line;
}

static bool read_times(int proc, struct thread_times *times)
{
    char path[64], line[96];
    snprintf(path, sizeof path, "%d/task/%d/schedstat", times->pid, times->tid);
    return file_read_line(proc, path, line, sizeof line) == 0 && parse_times(line, times);
}

int64_t cause_facts_delay(int pid, int *file)
{
    struct thread_times times;
    char path[64], line[96] = "";
    if (*file < 0) {
        snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", pid, pid);
        *file = open(path, O_RDONLY | O_CLOEXEC);
    }
    if (pread(*file, line, sizeof line - 1, 0) > 0 && parse_times(line, &times))
        return times.delayed;
    close_pointer(file);
    return -1;
}

static void sample_process(struct sample *sample, int proc, int pid)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", pid);
    auto_closedir DIR *tasks = pid > 0 ? dir_open(proc, path) : NULL;
    for (struct dirent *entry; tasks && (entry = dir_next(tasks));) {
        struct thread_times times = {pid, (int)strtol(entry->d_name, NULL, 10)};
        if (read_times(proc, &times))
            *(struct thread_times *)xalloc(array_push(sample)) = times;
    }
}

static int compare_tids(const void *a, const void *b)
{
    return ((const struct thread_times *)a)->tid - ((const struct thread_times *)b)->tid;
}

static struct sample take_sample(const struct cause_facts *facts, int proc, bool all, int64_t now)
{
    struct sample sample = {.time = now};
    auto_closedir DIR *processes = all ? dir_open(proc, ".") : NULL;
    for (struct dirent *entry; processes && (entry = dir_next(processes));)
        sample_process(&sample, proc, (int)strtol(entry->d_name, NULL, 10));
    for (size_t i = 0; !processes && i < facts->ranks.count; i++)
        sample_process(&sample, proc, facts->ranks.at[i].pid);
    array_sort(&sample, compare_tids);
    return sample;
}

static void sample_free(struct sample *sample)
{
    free(sample->at);
}

/* A thread's shares between two samples, in percent. One that is new has begun in between. */
static struct thread_times shares_of(const struct thread_times *thread, const struct sample *before,
                                     const struct sample *after)
{
    const struct thread_times *old =
        before->count ? bsearch(thread, before->at, before->count, sizeof *thread, compare_tids)
                      : NULL;
    int64_t window = max64(after->time - before->time, 1);
    int64_t running = max64(thread->running - (old ? old->running : 0), 0);
    int64_t delayed = max64(thread->delayed - (old ? old->delayed : 0), 0);
    return (struct thread_times){thread->pid, thread->tid, min64(100 * running / window, 100),
                                 min64(100 * delayed / window, 100)};
}

/* The shares of the process's most delayed thread, or of its main thread if none is delayed. */
static struct thread_times worst_thread(int pid, const struct sample *before,
                                        const struct sample *after)
{
    struct thread_times main = {pid, pid}, worst = {0};
    array_each (thread, after) {
        if (thread->pid != pid)
            continue;
        struct thread_times shares = shares_of(thread, before, after);
        if (thread->tid == pid)
            main = shares;
        if (shares.delayed > worst.delayed)
            worst = shares;
    }
    return worst.delayed >= CAUSE_MIN_PERCENT ? worst : main;
}

static bool read_stat(struct proc_stat *stat, int proc, int pid, int tid)
{
    return proc_stat_read(stat, proc, "%d/task/%d/stat", pid, tid) && stat->state != 'Z';
}

static void read_status(int proc, int pid, struct buf *status)
{
    char path[32];
    snprintf(path, sizeof path, "%d/status", pid);
    if (file_read(proc, path, MAX_KERNEL_FILE_BYTES, status) < 0)
        buf_clear(status);
}

static int64_t read_throttles(int root, int cpu)
{
    int64_t core = sysfs_number(root, CPU_FOLDER "thermal_throttle/core_throttle_count", cpu);
    if (core < 0)
        return -1;
    return core +
           max64(sysfs_number(root, CPU_FOLDER "thermal_throttle/package_throttle_count", cpu), 0);
}

static void read_clock(int root, struct rank_facts *rank)
{
    rank->clock_khz =
        max64(sysfs_number(root, CPU_FOLDER "cpufreq/scaling_cur_freq", rank->cpu), 0);
    if (!rank->clock_khz)
        return;
    rank->rated_khz = sysfs_number(root, CPU_FOLDER "cpufreq/base_frequency", rank->cpu);
    rank->rated_is_turbo = rank->rated_khz <= 0;
    if (rank->rated_is_turbo)
        rank->rated_khz =
            max64(sysfs_number(root, CPU_FOLDER "cpufreq/cpuinfo_max_freq", rank->cpu), 0);
}

static void finish_rank(struct rank_facts *rank, const struct baseline *baseline, int proc,
                        int root, const struct sample *before, const struct sample *after)
{
    struct thread_times worst = worst_thread(rank->pid, before, after);
    struct proc_stat main, thread;
    auto_buf struct buf status = {0};
    if (!read_stat(&main, proc, rank->pid, rank->pid)) {
        *rank = (struct rank_facts){.pid = rank->pid, .cpu = -1};
        return;
    }
    /* The counters of two CPUs cannot be compared. */
    if (baseline->throttles >= 0 && main.processor == rank->cpu)
        rank->throttles = max64(read_throttles(root, rank->cpu) - baseline->throttles, 0);
    rank->cpu = worst.tid != rank->pid && read_stat(&thread, proc, rank->pid, worst.tid)
                    ? thread.processor
                    : main.processor;
    rank->running = worst.running;
    rank->delayed = worst.delayed;
    rank->major_faults = (main.major_faults - baseline->major_faults) * SECOND /
                         max64(after->time - before->time, 1);
    read_clock(root, rank);
    rank->resident = main.resident;
    if (rank->blocked) {
        read_status(proc, rank->pid, &status);
        procfile_number(buf_text(&status), "VmSwap", &rank->swapped);
    }
}

/* Kernel threads are left out: much of their work is done for the job. */
static void list_busy(struct cause_facts *facts, int proc, const struct sample *before,
                      const struct sample *after)
{
    auto_buf struct buf status = {0};
    array_each (thread, after) {
        int64_t running = shares_of(thread, before, after).running;
        struct proc_stat stat, leader;
        if (running < MIN_BUSY_PERCENT || !read_stat(&stat, proc, thread->pid, thread->tid) ||
            (stat.flags & PF_KTHREAD))
            continue;
        read_status(proc, thread->pid, &status);
        const char *uid = procfile_field(buf_text(&status), "Uid");
        if (!uid)
            continue;
        struct cpu_consumer *busy = xalloc(array_push(&facts->busy));
        *busy = (struct cpu_consumer){thread->pid, stat.processor, running, strtoll(uid, NULL, 10)};
        text_set(busy->name,
                 read_stat(&leader, proc, thread->pid, thread->pid) ? leader.name : stat.name);
    }
}

void cause_facts_gather(struct cause_facts *facts, int proc, int root, cause_pause *pause)
{
    auto_free struct baseline *baselines = xcalloc(facts->ranks.count, sizeof *baselines);
    CLEANUP(sample_free) struct sample first = take_sample(facts, proc, false, pause(0));
    CLEANUP(sample_free)
    struct sample before = take_sample(facts, proc, false, pause(FIRST_WINDOW));
    struct proc_stat stat;
    bool delayed = false;
    array_each (rank, &facts->ranks) {
        struct thread_times worst = worst_thread(rank->pid, &first, &before);
        read_stat(&stat, proc, rank->pid, rank->pid);
        rank->cpu = stat.processor;
        delayed |= worst.delayed >= CAUSE_MIN_PERCENT;
        baselines[rank - facts->ranks.at] =
            (struct baseline){worst.running + worst.delayed <= 100 - CAUSE_MIN_PERCENT,
                              stat.major_faults, read_throttles(root, rank->cpu)};
    }
    if (delayed) {
        sample_free(&before);
        before = take_sample(facts, proc, true, pause(0));
    }
    for (int tick = 0; tick < TICKS; tick++) {
        pause(TICK);
        array_each (rank, &facts->ranks)
            if (baselines[rank - facts->ranks.at].sleeps &&
                read_stat(&stat, proc, rank->pid, rank->pid) && stat.state == 'D')
                rank->blocked += 100 / TICKS;
    }
    CLEANUP(sample_free) struct sample after = take_sample(facts, proc, delayed, pause(0));
    array_each (rank, &facts->ranks)
        finish_rank(rank, &baselines[rank - facts->ranks.at], proc, root, &before, &after);
    if (delayed)
        list_busy(facts, proc, &before, &after);
}

struct rank_facts *cause_facts_find(const struct cause_facts *facts, int pid)
{
    array_each (rank, &facts->ranks)
        if (rank->pid == pid)
            return rank;
    return NULL;
}

void cause_facts_free(struct cause_facts *facts)
{
    free(facts->ranks.at);
    free(facts->busy.at);
}
