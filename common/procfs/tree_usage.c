#include "procfs/tree_usage.h"

#include <stdio.h>

#include "base/io.h"
#include "procfs/stat.h"

/* These bound the time of one call, since a job decides how many processes and threads it has. */
#define MAX_PROCESSES 2048
#define MAX_THREADS 2048 /* past these, only main threads' children are found */
#define MAX_LIST_BYTES (64 * KB)

struct tree {
    int pids[MAX_PROCESSES];
    size_t count, threads_read;
    bool overflowed;
};

static bool add_children_of_thread(int proc, int pid, int thread, struct tree *tree)
{
    auto_buf struct buf list = {0};
    char path[64], *end;
    snprintf(path, sizeof path, "%d/task/%d/children", pid, thread);
    if (file_read(proc, path, MAX_LIST_BYTES, &list) < 0)
        return false;
    long child;
    for (const char *at = buf_text(&list); (child = strtol(at, &end, 10)) > 0; at = end) {
        tree->overflowed |= tree->count == MAX_PROCESSES;
        if (!tree->overflowed)
            tree->pids[tree->count++] = (int)child;
    }
    return true;
}

static bool add_children(int proc, int pid, const struct proc_stat *stat, struct tree *tree)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", pid);
    auto_closedir DIR *threads =
        stat->threads > 1 && tree->threads_read < MAX_THREADS ? dir_open(proc, path) : NULL;
    for (struct dirent *entry;
         threads && tree->threads_read++ < MAX_THREADS && (entry = dir_next(threads));) {
        int thread = (int)strtol(entry->d_name, NULL, 10);
        if (thread != pid)
            add_children_of_thread(proc, pid, thread, tree);
    }
    return add_children_of_thread(proc, pid, pid, tree);
}

/* statm begins with the mapped, resident and shared pages. */
static void add_memory(int proc, int pid, int64_t *private, int64_t *most_shared)
{
    char path[32], line[160], *at = line;
    snprintf(path, sizeof path, "%d/statm", pid);
    if (file_read_line(proc, path, line, sizeof line) < 0)
        return;
    at += strcspn(at, " ");
    int64_t resident = strtoll(at, &at, 10), shared = strtoll(at, &at, 10);
    *private += max64(resident - shared, 0);
    *most_shared = max64(*most_shared, shared);
}

/* Parents are read before their children, so a child that is reaped meanwhile never counts twice.
 */
struct usage_sample tree_usage_read(int proc, int parent)
{
    struct tree tree = {0};
    struct proc_stat stat;
    int64_t private = 0, shared = 0;
    if (!proc_stat_read(&stat, proc, "%d/stat", parent) ||
        !add_children(proc, parent, &stat, &tree))
        return (struct usage_sample){-1, -1};
    int64_t cpu = stat.reaped_cpu;
    for (size_t i = 0; i < tree.count && !tree.overflowed; i++) {
        if (!proc_stat_read(&stat, proc, "%d/stat", tree.pids[i]))
            continue;
        cpu += stat.cpu;
        add_memory(proc, tree.pids[i], &private, &shared);
        add_children(proc, tree.pids[i], &stat, &tree);
    }
    if (tree.overflowed)
        return (struct usage_sample){-1, -1};
    return (struct usage_sample){cpu, (private + shared) * sysconf(_SC_PAGESIZE)};
}
