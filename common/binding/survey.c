#include "binding/survey.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_PROCESSES 256 /* of one rank */
#define MAX_THREADS 65536
#define MILLION 1000000
/* Reading numa_maps walks a rank's page tables, so only a few ranks are read, for a short time. */
#define MEMORY_RANKS 8
#define MEMORY_TIME 200

struct watched {
    size_t rank;
    int pid, tid;
    struct cpu_time last, spent;
    int64_t read_at, elapsed;
    bool busy, timed;
};

struct watch {
    struct watched *at;
    size_t count;
};

bool survey_is_busy(struct cpu_time spent, int64_t elapsed)
{
    int64_t wanted = spent.ran + spent.waited;
    return elapsed > 0 && wanted >= elapsed / 4 * 3 &&
           (spent.ran >= elapsed / 25 || wanted >= elapsed / 100 * 97);
}

/* A kernel that keeps no schedstat still says whether a thread can run. */
static bool read_time(struct watched *thread, int64_t now, struct cpu_time *time)
{
    char path[64], line[1024], *rest;
    snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", thread->pid, thread->tid);
    if (file_read_line(AT_FDCWD, path, line, sizeof line) == 0 &&
        (time->ran = strtoll(line, &rest, 10)) > 0) {
        time->waited = strtoll(rest, NULL, 10);
        return thread->timed = true;
    }
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", thread->pid, thread->tid);
    if (file_read_line(AT_FDCWD, path, line, sizeof line) < 0)
        return false;
    *time = (struct cpu_time){now * MILLION, 0};
    return text_after(strrchr(line, ')'), ") R");
}

static void sample(struct watch *watch)
{
    array_each (thread, watch) {
        struct cpu_time time;
        int64_t now = clock_steady(), elapsed = (now - thread->read_at) * MILLION;
        if (!thread->busy || !(thread->busy = read_time(thread, now, &time)))
            continue;
        if (thread->read_at) {
            struct cpu_time spent = {time.ran - thread->last.ran,
                                     time.waited - thread->last.waited};
            thread->busy = survey_is_busy(spent, elapsed);
            thread->spent.ran += spent.ran;
            thread->spent.waited += spent.waited;
            thread->elapsed += elapsed;
        }
        thread->last = time;
        thread->read_at = now;
    }
}

static void list_threads(const struct family *family, size_t rank, int pid, struct watch *watch)
{
    struct family processes = {0};
    family_descend(family, pid, MAX_PROCESSES, &processes);
    array_each (process, &processes) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/task", process->pid);
        auto_closedir DIR *threads = dir_open(AT_FDCWD, path);
        for (struct dirent *entry; threads && watch->count < MAX_THREADS &&
                                   (entry = dir_next(threads)) && array_push(watch);)
            watch->at[watch->count - 1] = (struct watched){
                rank, process->pid, (int)strtol(entry->d_name, NULL, 10), .busy = true};
    }
    free(processes.at);
}

/* With nothing busy, the rank is the end of the chain of wrappers. */
static int choose_process(const struct family *family, const struct watched *first,
                          const struct watched *end)
{
    int chosen = first->pid;
    size_t most = 0, busy = 0;
    for (const struct watched *thread = first; thread < end; thread++) {
        busy = (thread > first && thread[-1].pid == thread->pid ? busy : 0) + thread->busy;
        if (busy > most) {
            most = busy;
            chosen = thread->pid;
        }
    }
    struct family chain = {0};
    if (!most)
        family_descend(family, chosen, MAX_PROCESSES, &chain);
    for (size_t i = 1; i < chain.count && chain.at[i].parent == chosen &&
                       (i + 1 == chain.count || chain.at[i + 1].parent != chosen);
         i++)
        chosen = chain.at[i].pid;
    free(chain.at);
    return chosen;
}

static void describe(struct placed_rank *rank, const struct watched *first,
                     const struct watched *end)
{
    ranges_free(&rank->cpus);
    for (const struct watched *thread = first; thread < end; thread++) {
        struct busy_thread busy = {
            .waited = thread->timed && thread->elapsed
                          ? min64(thread->spent.waited * 1000 / thread->elapsed, 1000)
                          : -1};
        rank->thread_count += thread->pid == rank->pid;
        if (thread->pid != rank->pid || !thread->busy ||
            ranges_of_affinity(&busy.cpus, thread->tid) < 0)
            continue;
        ranges_add_all(&rank->cpus, &busy.cpus);
        if (array_push(&rank->busy))
            rank->busy.at[rank->busy.count - 1] = busy;
        else
            ranges_free(&busy.cpus);
    }
    if (!rank->cpus.count && ranges_of_affinity(&rank->cpus, rank->pid) < 0)
        rank->pid = 0;
}

static void add_residence(struct placed_rank *rank, uint32_t node, int64_t bytes)
{
    struct residence *place = NULL;
    array_each (known, &rank->memory)
        place = known->node == node ? known : place;
    if (!place && rank->memory.count < MAX_CPUS && (place = array_push(&rank->memory)))
        place->node = node;
    if (place)
        place->bytes += min64(bytes, INT64_MAX / 2 / MAX_CPUS - place->bytes);
}

/* A line reads "ADDRESS bind:1 anon=9 dirty=9 N1=9 kernelpagesize_kB=4". Files' pages are shared,
 * and interleaved ones are spread on purpose, so neither counts. A path has its spaces escaped. */
void survey_parse_memory(char *numa_maps, struct placed_rank *rank)
{
    int64_t largest = 0;
    for (char *line; (line = strsep(&numa_maps, "\n"));) {
        const char *policy = strchr(line, ' '), *size = strstr(line, " kernelpagesize_kB=");
        int64_t page = size
                           ? min64(max64(strtoll(strchr(size, '=') + 1, NULL, 10), 0), 16 * MB) * KB
                           : 4 * KB,
                bytes = 0;
        if (!policy || !strstr(line, " anon=") || strstr(line, " file=") ||
            strstr(line, "interleave"))
            continue;
        for (char *at = line; (at = strstr(at, " N")); at++) {
            char *end;
            unsigned long node = strtoul(at + 2, &end, 10);
            int64_t pages =
                *end == '=' && end > at + 2 && node < MAX_CPUS
                    ? min64(max64(strtoll(end + 1, NULL, 10), 0), INT64_MAX / MAX_CPUS / (page + 1))
                    : 0;
            if (pages)
                add_residence(rank, (uint32_t)node, pages * page);
            bytes = min64(bytes + pages * page, INT64_MAX / 2);
        }
        if (bytes <= largest)
            continue;
        const char *nodes = text_after(policy, " bind") || text_after(policy, " prefer")
                                ? strchr(policy, ':')
                                : NULL;
        auto_free char *list = nodes ? strndup(nodes + 1, strcspn(nodes + 1, " ")) : NULL;
        largest = bytes;
        ranges_free(&rank->policy);
        ranges_parse(&rank->policy, list);
    }
}

static void read_memory(struct placement *placement)
{
    int64_t until = clock_steady() + MEMORY_TIME;
    size_t stride = (placement->count + MEMORY_RANKS - 1) / MEMORY_RANKS;
    auto_buf struct buf text = {0};
    for (size_t i = stride ? (size_t)until % stride : 0;
         i < placement->count && clock_steady() < until; i += stride) {
        char path[40];
        snprintf(path, sizeof path, "/proc/%d/numa_maps", placement->at[i].pid);
        if (file_read(AT_FDCWD, path, 16 * MAX_KERNEL_FILE_BYTES, &text) == 0)
            survey_parse_memory(text.data, &placement->at[i]);
    }
}

void survey_ranks(const struct machine *machine, const struct family *family, int64_t window,
                  struct placement *placement)
{
    struct watch watch = {0};
    for (size_t i = 0; i < placement->count; i++)
        list_threads(family, i, placement->at[i].pid, &watch);
    /* A thread must be busy in both windows: a burst at start-up is no fault. */
    for (int round = 0; watch.count && round < 3; round++) {
        if (round)
            fd_wait(-1, 0, clock_steady() + window);
        sample(&watch);
    }
    size_t next = 0;
    for (size_t i = 0; i < placement->count; i++) {
        size_t first = next;
        while (next < watch.count && watch.at[next].rank == i)
            next++;
        placement->at[i].pid =
            next > first ? choose_process(family, watch.at + first, watch.at + next) : 0;
        if (placement->at[i].pid)
            describe(&placement->at[i], watch.at + first, watch.at + next);
    }
    placement->observed = true;
    free(watch.at);
    if (machine->domains.count > 1)
        read_memory(placement);
}
