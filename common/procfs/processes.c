/* Scans /proc for processes, their states and the Slurm jobs that they belong to. */
#include "procfs/processes.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "base/io.h"
#include "base/text.h"
#include "procfs/procfile.h"
#include "procfs/stat.h"

#define STEPD "slurmstepd"

struct idle_process {
    pid_t pid;
    bool listed;
    int64_t cpu_time, resident;
    char name[16];
};

static int read_file(int live, const char *folder, const char *name, struct buf *text)
{
    char path[96];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return file_read(live, path, MAX_KERNEL_FILE_BYTES, text);
}

static const char *field_of(const struct buf *status, const char *name)
{
    return text_or(procfile_field(buf_text(status), name), "");
}

static bool has_kill_pending(const struct buf *status, const char *name)
{
    return strtoull(field_of(status, name), NULL, 16) & (1ULL << (SIGKILL - 1));
}

static void read_blocked(int live, const char *folder, const struct buf *status,
                         struct process *process)
{
    auto_buf struct buf wait = {0};
    struct proc_stat stat;
    proc_stat_read(&stat, live, "%s/stat", folder);
    process->blocked = !(stat.flags & PF_KTHREAD);
    /* While one thread writes a core file, which can take many minutes, the others wait for it in
     * state D and look killed. */
    process->killed = *field_of(status, "CoreDumping") != '1' &&
                      ((stat.flags & PF_EXITING) || has_kill_pending(status, "SigPnd") ||
                       has_kill_pending(status, "ShdPnd"));
    procfile_number(buf_text(status), "voluntary_ctxt_switches", &process->switches);
    if (read_file(live, folder, "wchan", &wait) == 0 && wait.length &&
        !text_equal(wait.data, "0")) {
        wait.data[strcspn(wait.data, "\n")] = '\0';
        text_set(process->wait, wait.data);
    }
}

/* A process whose main thread has exited shows as a zombie without memory, though other threads
 * may still run or be stuck. */
static void read_threads(int live, const char *folder, struct process *process)
{
    char path[64];
    snprintf(path, sizeof path, "%s/task", folder);
    auto_closedir DIR *threads = dir_open(live, path);
    auto_buf struct buf status = {0};
    for (struct dirent *entry; threads && !process->blocked && (entry = dir_next(threads));) {
        snprintf(path, sizeof path, "%s/task/%.10s", folder, entry->d_name);
        if (read_file(live, path, "status", &status) < 0)
            continue;
        procfile_number(buf_text(&status), "VmRSS", &process->resident);
        if (*field_of(&status, "State") == 'D')
            read_blocked(live, path, &status, process);
    }
}

/* Its title is "slurmstepd: [JOB.STEP]". */
static void read_stepd(int live, const char *folder, struct processes *processes)
{
    auto_buf struct buf title = {0};
    read_file(live, folder, "cmdline", &title);
    const char *step = text_after(buf_text(&title), "slurmstepd: [");
    if (!step)
        return;
    uint32_t job = (uint32_t)strtoul(step, NULL, 10);
    processes->job_running = true;
    processes->jobs_unreadable |= !job;
    processes->jobs_unreadable |= ranges_add(&processes->jobs, job, job) < 0;
}

/* Reads one process. Its pid is left 0 if it is not to be listed. Returns its state, or 0. */
static int read_process(int live, pid_t pid, const char *ignored, struct buf *status,
                        struct processes *processes, struct process *process)
{
    char folder[24], name[64];
    snprintf(folder, sizeof folder, "proc/%d", pid);
    if (read_file(live, folder, "status", status) < 0)
        return 0;
    process->uid = (uid_t)strtoul(field_of(status, "Uid"), NULL, 10);
    const char *named = field_of(status, "Name"), state = *field_of(status, "State");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(named, "\n"), named);
    text_set(process->name, name);
    bool has_memory = procfile_number(buf_text(status), "VmRSS", &process->resident) == 0;

    if (state == 'D')
        read_blocked(live, folder, status, process);
    else if (state == 'Z' && strtol(field_of(status, "Threads"), NULL, 10) > 1)
        read_threads(live, folder, process);
    if (process->uid == 0 && text_equal(name, STEPD))
        read_stepd(live, folder, processes);
    if ((has_memory || process->resident || process->blocked) &&
        (process->uid != 0 || !text_equal(name, ignored)))
        process->pid = pid;
    return state ? state : '?';
}

/* In nanoseconds, of all its threads; 0 if it cannot be read. It is one system call, with no path.
 */
static int64_t cpu_time_of(pid_t pid)
{
    struct timespec used;
    /* The id that clock_getcpuclockid would give, after a system call of its own. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | 2);
    return clock_gettime(clock, &used) < 0 ? 0 : used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

/* Whether the pids in this /proc are the ones that system calls take. */
static bool shows_our_pids(int live)
{
    auto_buf struct buf status = {0};
    read_file(live, "proc/self", "status", &status);
    char *end;
    return strtol(field_of(&status, "NSpid"), &end, 10) == getpid() && *end == '\n';
}

static int compare_idle(const void *a, const void *b)
{
    return ((const struct idle_process *)a)->pid - ((const struct idle_process *)b)->pid;
}

/* A process changes its state, name and user only by running. */
static const struct idle_process *find_unchanged(const struct idle_processes *idle,
                                                 const struct idle_process *now)
{
    const struct idle_process *before =
        idle && idle->count ? bsearch(now, idle->at, idle->count, sizeof *now, compare_idle) : NULL;
    return before && before->cpu_time == now->cpu_time ? before : NULL;
}

/* Adds a process to `processes`, and to `sleeping` if the next scan may take it from there. */
static int visit(int live, struct idle_process seen, const char *ignored,
                 const struct idle_processes *idle, struct idle_processes *sleeping,
                 struct buf *status, struct processes *processes)
{
    const struct idle_process *unchanged = find_unchanged(idle, &seen);
    struct process process = {0};
    bool sleeps = true;
    if (unchanged) {
        seen = *unchanged;
        process = (struct process){.pid = seen.listed ? seen.pid : 0, .resident = seen.resident};
        memcpy(process.name, seen.name, sizeof seen.name);
    } else {
        int state = read_process(live, seen.pid, ignored, status, processes, &process);
        if (!state)
            return 0;
        seen.listed = process.pid != 0;
        seen.resident = process.resident;
        memcpy(seen.name, process.name, sizeof seen.name - 1);
        sleeps = seen.cpu_time && (state == 'S' || state == 'I') && process.uid == 0 &&
                 !text_equal(process.name, STEPD) &&
                 (!seen.listed || strlen(process.name) < sizeof seen.name);
    }
    processes->visited++;
    struct idle_process *kept = sleeps ? array_push(sleeping) : NULL;
    if (kept)
        *kept = seen;
    struct process *slot = process.pid ? array_push(processes) : NULL;
    if (slot)
        *slot = process;
    return process.pid && !slot ? -ENOMEM : 0;
}

int processes_scan(int live, const char *ignored, struct idle_processes *idle,
                   struct processes *processes)
{
    auto_closedir DIR *all = dir_open(live, "proc");
    auto_buf struct buf status = {0};
    struct idle_processes sleeping = {0};
    if (!all)
        return -errno;
    bool timed = idle && shows_our_pids(live);
    int error = 0;
    for (struct dirent *entry; !error && (entry = dir_next(all));) {
        if (!isdigit((unsigned char)entry->d_name[0]))
            continue;
        /* The time is read first, so that it differs next time if the process runs meanwhile. */
        struct idle_process seen = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        seen.cpu_time = timed ? cpu_time_of(seen.pid) : 0;
        error = visit(live, seen, ignored, idle, &sleeping, &status, processes);
    }
    if (idle) {
        array_sort(&sleeping, compare_idle);
        free(idle->at);
        *idle = sleeping;
    }
    return error;
}

/* System services run as "nobody", and would otherwise hide a fault permanently. */
#define NOBODY_ID 65534

bool process_is_of_user(const struct process *process)
{
    return process->uid >= FIRST_USER_ID && process->uid != NOBODY_ID;
}

void processes_free(struct processes *processes)
{
    free(processes->at);
    ranges_free(&processes->jobs);
    *processes = (struct processes){0};
}

int64_t process_stray_of(int live, const struct processes *processes, const struct process *process)
{
    /* Reading the environment takes the process's memory lock, which a blocked one may hold. Root's
     * processes are often services that an admin restarted through srun. */
    if (process->uid == 0 || process->blocked || processes->jobs_unreadable)
        return 0;
    char folder[24];
    snprintf(folder, sizeof folder, "proc/%d", process->pid);
    auto_buf struct buf env = {0};
    read_file(live, folder, "environ", &env);

    int64_t job = 0, component = 0;
    bool from_step = false;
    for (const char *at = env.data; at && at < env.data + env.length; at += strlen(at) + 1) {
        text_parse_number(text_after(at, "SLURM_JOB_ID="), &job);
        text_parse_number(text_after(at, "SLURM_HET_SIZE="), &component);
        from_step |= text_after(at, "SLURMD_NODENAME=") != NULL;
    }
    if (!from_step || job > UINT32_MAX)
        return 0;
    /* All components of a heterogeneous job see its first id; their own ids follow that. */
    for (int64_t offset = 0; offset < min64(max64(component, 1), 128); offset++)
        if (ranges_has(&processes->jobs, (uint32_t)(job + offset)))
            return 0;
    return job;
}
