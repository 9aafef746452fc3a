#include "launch/waiters.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "launch/probe.h"
#include "procfs/stat.h"

#define MAX_DEPTH 64
#define BACKGROUND_SIGNALS (1u << (SIGINT - 1) | 1u << (SIGQUIT - 1))

static const struct waiter *find(const struct waiters *all, pid_t pid)
{
    array_each (process, all)
        if (process->pid == pid)
            return process;
    return NULL;
}

static enum waiting_in read_wchan(pid_t pid)
{
    static const struct {
        const char *part;
        enum waiting_in meaning;
    } functions[] = {{"do_wait", WAITING_IN_CHILD},    {"kernel_wait", WAITING_IN_CHILD},
                     {"sigsuspend", WAITING_IN_CHILD}, {"sigtimedwait", WAITING_IN_CHILD},
                     {"pipe_", WAITING_IN_PIPE},       {"poll", WAITING_IN_POLL}};
    char path[64], function[128] = "";
    snprintf(path, sizeof path, "/proc/%d/wchan", (int)pid);
    file_read_line(AT_FDCWD, path, function, sizeof function);
    for (size_t i = 0; i < COUNT(functions); i++)
        if (strstr(function, functions[i].part))
            return functions[i].meaning;
    return WAITING_IN_OTHER;
}

static void read_details(struct waiter *process)
{
    char path[48];
    struct stat file;
    process->waiting_in = read_wchan(process->pid);
    for (int i = 0; i < 2; i++) {
        snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)process->pid, STDOUT_FILENO + i);
        char target[48] = "";
        /* The link is read first, since stat could block on a file. */
        if (readlink(path, target, sizeof target - 1) > 0 && text_after(target, "pipe:") &&
            stat(path, &file) == 0)
            process->pipes[i] = file.st_ino;
    }
}

static bool read_stat(int proc, const char *pid, struct waiter *process)
{
    struct proc_stat stat;
    if (*pid < '1' || *pid > '9' || !proc_stat_read(&stat, proc, "%s/stat", pid) ||
        stat.state == 'Z')
        return false;
    *process = (struct waiter){.pid = stat.pid,
                               .parent = stat.parent,
                               .background = (stat.ignored_signals & BACKGROUND_SIGNALS) ==
                                             BACKGROUND_SIGNALS};
    snprintf(process->name, sizeof process->name, "%s", stat.name);
    return true;
}

void waiters_read(struct waiters *all, pid_t task)
{
    unsigned failures = alloc_failures();
    auto_closedir DIR *proc = dir_open(AT_FDCWD, "/proc");
    struct waiter process;
    for (struct dirent *entry; proc && (entry = dir_next(proc));)
        if (read_stat(dirfd(proc), entry->d_name, &process) && array_push(all))
            all->at[all->count - 1] = process;

    /* Moves the task to the front, then the children of each process that has been moved. */
    size_t kept = 0;
    for (size_t parent = 0; parent <= kept; parent++)
        for (size_t i = kept; i < all->count; i++)
            if (parent ? all->at[i].parent == all->at[parent - 1].pid : all->at[i].pid == task) {
                process = all->at[i];
                all->at[i] = all->at[kept];
                all->at[kept++] = process;
            }
    all->count = alloc_failures() == failures ? kept : 0;
    array_each (member, all)
        read_details(member);
}

/* Whether this is an srun that has no step yet, or a wrapper around such sruns alone. srun forks a
 * helper as soon as it has a step. */
static bool is_pending_srun(const struct waiters *all, const struct waiter *process, int depth)
{
    bool is_srun = text_equal(process->name, "srun"), has_children = false;
    array_each (child, all) {
        if (child->parent != process->pid)
            continue;
        if (is_srun || depth >= MAX_DEPTH || !is_pending_srun(all, child, depth + 1))
            return false;
        has_children = true;
    }
    return is_srun || has_children;
}

static bool captures_output(const struct waiter *parent, const struct waiter *child)
{
    for (int i = 0; i < 2; i++)
        if (child->pipes[i] && child->pipes[i] != parent->pipes[0] &&
            child->pipes[i] != parent->pipes[1])
            return true;
    return false;
}

static bool waits_for_child(const struct waiters *all, const struct waiter *parent,
                            const struct waiter *child, bool background)
{
    if (mpirun_is_launcher(parent->name) || mpirun_is_proxy(parent->name))
        return true;
    if (parent->waiting_in == WAITING_IN_OTHER ||
        (parent->waiting_in != WAITING_IN_CHILD && !captures_output(parent, child)))
        return false;
    /* With several children, the parent may be waiting for another one. */
    array_each (other, all) {
        if (other->parent != parent->pid || other == child || is_pending_srun(all, other, 0))
            continue;
        bool in_pipeline = other->waiting_in == WAITING_IN_PIPE && captures_output(parent, child) &&
                           other->background == background;
        if (!in_pipeline && (background || !other->background))
            return false;
    }
    return true;
}

bool waiters_wait_for(const struct waiters *all, pid_t task, pid_t srun, bool background)
{
    const struct waiter *child = find(all, srun);
    for (int depth = 0; child && depth < MAX_DEPTH; depth++) {
        if (child->pid == task)
            return true;
        const struct waiter *parent = find(all, child->parent);
        if (!parent || !waits_for_child(all, parent, child, background))
            return false;
        child = parent;
        background = parent->background;
    }
    return false;
}
