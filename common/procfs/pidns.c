#include "procfs/pidns.h"

#include <stdio.h>

#include "base/io.h"
#include "procfs/procfile.h"

/* The kernel's limits. */
#define MAX_LEVELS 33
#define PID_MAX_LIMIT (1 << 22)

/* Reads the process's pid in each namespace, ours first. Returns their number. */
static int read_pids(int proc, int pid, int pids[MAX_LEVELS])
{
    auto_buf struct buf status = {0};
    char path[32];
    int count = 0;
    snprintf(path, sizeof path, "%d/status", pid);
    if (file_read(proc, path, MAX_KERNEL_FILE_BYTES, &status) < 0)
        return 0;
    /* The kernel escapes a newline in the process's name. */
    char *at = strstr(buf_text(&status), "\nNSpid:");
    for (at = at ? at + strlen("\nNSpid:") : NULL; at && *at == '\t' && count < MAX_LEVELS;)
        pids[count++] = (int)strtol(at, &at, 10);
    return count;
}

int pidns_depth(int proc, int pid)
{
    int pids[MAX_LEVELS];
    return (int)max64(read_pids(proc, pid, pids) - 1, 0);
}

int pidns_own_pid(int proc, int pid)
{
    int pids[MAX_LEVELS], count = read_pids(proc, pid, pids);
    return count ? pids[count - 1] : pid;
}

static void add_child(int proc, int pid, int depth, struct pidns_children *known)
{
    int pids[MAX_LEVELS];
    array_each (child, known)
        if (child->pid == pid)
            return;
    struct pidns_child *added = read_pids(proc, pid, pids) > depth ? array_push(known) : NULL;
    if (added)
        *added = (struct pidns_child){pid, pids[depth]};
}

static void add_children(int proc, int parent, int depth, struct pidns_children *known)
{
    char path[320];
    snprintf(path, sizeof path, "%d/task", parent);
    auto_closedir DIR *threads = dir_open(proc, path);
    for (struct dirent *thread; threads && (thread = dir_next(threads));) {
        auto_buf struct buf list = {0};
        snprintf(path, sizeof path, "%d/task/%s/children", parent, thread->d_name);
        if (file_read(proc, path, MAX_KERNEL_FILE_BYTES, &list) < 0)
            continue;
        const char *at = buf_text(&list);
        for (int64_t pid; procfile_take_number(&at, &pid);)
            add_child(proc, (int)pid, depth, known);
    }
}

static int look_up(const struct pidns_children *known, int inner)
{
    array_each (child, known)
        if (child->inner == inner)
            return child->pid;
    return 0;
}

int pidns_find_child(int proc, int parent, int depth, int inner, struct pidns_children *known)
{
    if (!depth)
        return inner;
    if (!look_up(known, inner))
        add_children(proc, parent, depth, known);
    int pid = look_up(known, inner);
    /* Not 0 or -1, which mean the caller or every process to some system calls. */
    return pid ? pid : PID_MAX_LIMIT + (inner & (PID_MAX_LIMIT - 1));
}

bool pidns_is_unknown(int64_t pid)
{
    return pid >= PID_MAX_LIMIT;
}
