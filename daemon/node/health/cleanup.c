#include "node/health/cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/io.h"
#include "health/tree.h"
#include "lib/log.h"
#include "procfs/pidfd.h"
#include "procfs/procfile.h"

static bool has_same_user(int live, const struct process *process)
{
    char path[32];
    auto_buf struct buf status = {0};
    snprintf(path, sizeof path, "proc/%d/status", process->pid);
    file_read(live, path, MAX_KERNEL_FILE_BYTES, &status);
    const char *uid = procfile_field(buf_text(&status), "Uid");
    return uid && strtoul(uid, NULL, 10) == process->uid;
}

/* The pid may have been reused since the scan, so the process is judged after its start time is
 * read. */
static bool kill_if_stray(struct check_pass *pass, const struct process *process, int64_t job)
{
    int64_t start_time = process_start_time(process->pid);
    return process_stray_of(pass->live, check_processes(pass), process) == job &&
           has_same_user(pass->live, process) &&
           process_signal(process->pid, start_time, SIGKILL) == 0;
}

static void kill_strays(struct check_pass *pass, int64_t job)
{
    const struct processes *processes = check_processes(pass);
    array_each (process, processes)
        if (kill_if_stray(pass, process, job))
            log_info("killed %s (pid %d), left behind by job %lld", process->name, process->pid,
                     (long long)job);
}

struct sweep {
    struct ranges present; /* the users who have a process here, and root */
    size_t removed;
};

static void remove_if_abandoned(void *context, int dir, const char *name, const struct stat *file)
{
    struct sweep *sweep = context;
    if (!ranges_has(&sweep->present, file->st_uid))
        sweep->removed += unlinkat(dir, name, S_ISDIR(file->st_mode) ? AT_REMOVEDIR : 0) == 0;
}

static void empty_shm(struct check_pass *pass)
{
    struct sweep sweep = {0};
    const struct processes *processes = check_processes(pass);
    if (pass->scan_error)
        return;
    ranges_add(&sweep.present, 0, 0);
    array_each (process, processes)
        ranges_add(&sweep.present, process->uid, process->uid);
    tree_walk(pass->live, "dev/shm", remove_if_abandoned, &sweep);
    if (sweep.removed)
        log_info("removed %zu files from /dev/shm, whose owners have no process here",
                 sweep.removed);
    ranges_free(&sweep.present);
}

void cleanup_run(struct check_pass *pass, const struct check_result *result)
{
    array_each (finding, &result->findings) {
        const struct evidence *job = finding_evidence(finding, "job");
        if (text_equal(finding->code, CODE_PROCESS_STRAY) && job)
            kill_strays(pass, job->number);
        else if (text_equal(finding->code, CODE_FABRIC_SHM_FULL))
            empty_shm(pass);
    }
}
