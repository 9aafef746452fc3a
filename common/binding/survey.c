/* Samples the ranks' threads through /proc. */
#include "binding/survey.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "binding/turnover.h"

#define MAX_THREADS 65536
#define MAX_RANK_THREADS 16384
#define MAX_WRAPPERS 32
#define MILLION 1000000
/* Reading numa_maps walks a rank's page tables, so only a few ranks are read, for a short time. */
#define MEMORY_RANKS 8
#define MEMORY_TIME 200

struct watched {
    size_t rank;
    int pid, tid;
    uint64_t program;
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

/* Without schedstat, a thread counts as running whenever its state is R. */
static bool read_time(struct watched *thread, int64_t now, struct cpu_time *time)
{
    char path[64], line[1024], *rest;
    snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", thread->pid, thread->tid);
    if (file_read_line(AT_FDCWD, path, line, sizeof line) == 0 &&
        (time->ran = strtoll(line, &rest, 10)) > 0) {
        time->waited = strtoll(rest, NULL, 10);
        return thread->timed = true;
    }
    struct proc_stat stat;
    *time = (struct cpu_time){now * MILLION, 0};
    return proc_stat_read(&stat, AT_FDCWD, "/proc/%d/task/%d/stat", thread->pid, thread->tid) &&
           stat.state == 'R';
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

static void watch_thread(struct watch *watch, struct placed_rank *rank, const struct member *member,
                         int tid)
{
    if (watch->count >= MAX_THREADS || rank->thread_count >= MAX_RANK_THREADS) {
        rank->incomplete = true;
        return;
    }
    rank->thread_count++;
    *array_push(watch) = (struct watched){member->rank, member->process.pid, tid,
                                          member->process.program, .busy = true};
}

/* Launchers are skipped: their load, such as forwarding output, is not the job's. */
static void list_threads(int proc, const struct members *members, struct placement *placement,
                         struct watch *watch)
{
    array_each (member, members) {
        struct placed_rank *rank = &placement->at[member->rank];
        char path[32];
        if (member->process.launcher || member->process.pid == getpid())
            continue;
        if (member->process.threads == 1) {
            watch_thread(watch, rank, member, member->process.pid);
            continue;
        }
        snprintf(path, sizeof path, "%d/task", member->process.pid);
        auto_closedir DIR *threads = rank->incomplete ? NULL : dir_open(proc, path);
        for (struct dirent *entry; threads && !rank->incomplete && (entry = dir_next(threads));)
            watch_thread(watch, rank, member, (int)strtol(entry->d_name, NULL, 10));
    }
}

static void add_busy(struct placed_rank *rank, const struct watched *thread)
{
    struct busy_thread busy = {.waited =
                                   thread->timed && thread->elapsed
                                       ? min64(thread->spent.waited * 1000 / thread->elapsed, 1000)
                                       : -1,
                               .pid = thread->pid,
                               .program = thread->program};
    if (ranges_of_affinity(&busy.cpus, thread->tid) == 0)
        *array_push(&rank->busy) = busy;
    else
        ranges_free(&busy.cpus);
}

/* Follows a chain of only children to its end. */
static int skip_wrappers(const struct process_tree *tree, int pid)
{
    for (int depth = 0; depth < MAX_WRAPPERS; depth++) {
        size_t child = process_tree_first_child(tree, pid);
        if (process_tree_first_child(tree, pid + 1) != child + 1)
            break;
        pid = tree->at[child].pid;
    }
    return pid;
}

/* Sets the rank's CPUs, and its pid to the process with the most busy threads. */
static void describe(const struct process_tree *tree, struct placed_rank *rank)
{
    int root = rank->pid;
    size_t most = 0, run = 0;
    ranges_free(&rank->cpus);
    array_each (thread, &rank->busy) {
        ranges_add_all(&rank->cpus, &thread->cpus);
        rank->has_workers |= thread->pid != rank->busy.at[0].pid;
        run = run && thread->pid == thread[-1].pid ? run + 1 : 1;
        if (run > most) {
            most = run;
            rank->pid = thread->pid;
        }
    }
    rank->thread_count = max64(rank->thread_count, (int64_t)rank->busy.count);
    if (most)
        return;
    rank->pid = skip_wrappers(tree, root);
    if (ranges_of_affinity(&rank->cpus, rank->pid) < 0)
        rank->pid = ranges_of_affinity(&rank->cpus, root) == 0 ? root : 0;
}

static void add_residence(struct placed_rank *rank, uint32_t node, int64_t bytes)
{
    struct residence *place = NULL;
    array_each (known, &rank->memory)
        place = known->node == node ? known : place;
    if (!place) /* the caller keeps `node` under MAX_CPUS, which bounds the list */
        place = array_push(&rank->memory);
    place->node = node;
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
        auto_free char *list = nodes ? xalloc(strndup(nodes + 1, strcspn(nodes + 1, " "))) : NULL;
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
        if (!placement->at[i].script &&
            file_read(AT_FDCWD, path, 16 * MAX_KERNEL_FILE_BYTES, &text) == 0)
            survey_parse_memory(text.data, &placement->at[i]);
    }
}

void survey_ranks(const struct machine *machine, const struct process_tree *tree, int64_t window,
                  bool orphans, struct placement *placement)
{
    enum { TICKS_PER_WINDOW = TURNOVER_TICKS / 2 };
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct members members = {0};
    struct watch watch = {0};
    members_find(proc, tree, placement, orphans, &members);
    list_threads(proc, &members, placement, &watch);
    struct turnover *turnover = turnover_new(proc, tree, &members);
    /* A thread must be busy in both windows: a burst at start-up is no fault. */
    for (int tick = 0; members.count && tick < TURNOVER_TICKS; tick++) {
        if (tick)
            fd_wait(-1, 0, clock_steady() + window / TICKS_PER_WINDOW);
        if (tick % TICKS_PER_WINDOW == 0)
            sample(&watch);
        turnover_tick(turnover);
    }
    array_each (thread, &watch)
        if (thread->busy && !turnover_saw_exit(turnover, thread->pid))
            add_busy(&placement->at[thread->rank], thread);
    turnover_add_busy(turnover, placement);
    array_each (rank, placement)
        describe(tree, rank);
    placement->observed = true;
    turnover_free(turnover);
    free(members.at);
    free(watch.at);
    if (machine->domains.count > 1)
        read_memory(placement);
}
