/* Finds who holds a GPU outside any job, and reports it. */
#include "health/gpu_leftover.h"

#include <stdio.h>

#include "base/io.h"
#include "base/user.h"
#include "health/users.h"

/* An idle GPU uses less, even with a display server on it. */
#define MIN_UNOWNED_BYTES (INT64_C(512) << 20)
/* The driver can take tens of seconds to free the memory of a large job. */
#define UNOWNED_AFTER MINUTE
#define SCAN_INTERVAL (5 * MINUTE)

static bool lists(const struct gpu *gpu, pid_t pid)
{
    array_each (process, &gpu->processes)
        if (process->pid == pid)
            return true;
    return false;
}

/* Whether much memory is in use, and the driver lists every process that could own it. With MIG it
 * lists only the processes of each instance. */
static bool is_filled(const struct gpu *gpu)
{
    /* An old driver counts what it reserves for itself, up to 2% of the memory, as used. */
    int64_t reserved = gpu->memory_reserved_bytes < 0 ? max64(gpu->memory_total_bytes, 0) / 50 : 0;
    return gpu->mig != 1 && gpu->process_total == (int64_t)gpu->processes.count &&
           gpu->memory_used_bytes >= MIN_UNOWNED_BYTES + reserved;
}

/* Grace Hopper adds GPU memory to the system as NUMA nodes without CPUs. Users' files can then fill
 * it, through the page cache or /dev/shm. */
static bool has_memory_only_nodes(int root)
{
    char memory[256], cpus[256];
    return !file_read_line(root, "sys/devices/system/node/has_memory", memory, sizeof memory) &&
           !file_read_line(root, "sys/devices/system/node/has_cpu", cpus, sizeof cpus) &&
           !text_equal(memory, cpus);
}

/* The scan leaves out a process that is exiting, which can take minutes to free what it held. */
static bool lists_live_process(const struct gpu *gpu, int live)
{
    array_each (process, &gpu->processes) {
        char path[24];
        snprintf(path, sizeof path, "proc/%d", process->pid);
        if (faccessat(live, path, F_OK, 0) == 0)
            return true;
    }
    return false;
}

/* Returns the holder's kind, and sets `process` and `job` in the history. */
static enum gpu_holder_kind find_holder(struct check_pass *pass, const struct gpu *gpu,
                                        struct gpu_leftover *history)
{
    const struct processes *processes = check_processes(pass);
    bool idle = !pass->job_running && !processes->job_running;
    enum gpu_holder_kind kind = GPU_HOLDER_NONE;
    array_each (process, processes) {
        if (!lists(gpu, process->pid))
            continue;
        history->job = process_stray_of(pass->live, processes, process);
        if (history->job) {
            history->process = *process;
            return GPU_HOLDER_STRAY;
        }
        if (idle && kind == GPU_HOLDER_NONE && process_is_of_user(process)) {
            history->process = *process;
            kind = GPU_HOLDER_USER;
        }
    }
    if (!idle || !is_filled(gpu) || lists_live_process(gpu, pass->live))
        return kind;
    return users_are_present(pass) || has_memory_only_nodes(pass->root) ? GPU_HOLDER_UNCLEAR
                                                                        : GPU_HOLDER_DRIVER;
}

static bool is_process(enum gpu_holder_kind kind)
{
    return kind == GPU_HOLDER_STRAY || kind == GPU_HOLDER_USER;
}

/* When the GPU was read. A slow NVML gives several passes the same reading. */
static int64_t read_time(const struct check_pass *pass, const struct gpu *gpu)
{
    return gpu->vendor == GPU_NVIDIA ? check_gpus(pass)->read_at : pass->now;
}

static bool has_lasted(const struct check_pass *pass, const struct gpu *gpu,
                       const struct gpu_leftover *history)
{
    return read_time(pass, gpu) - history->since >=
           (is_process(history->kind) ? pass->config->stray_after : UNOWNED_AFTER);
}

static void update(struct check_pass *pass, const struct gpu *gpu, struct gpu_leftover *history)
{
    bool filled = is_filled(gpu);
    if (is_process(history->kind) ? !lists(gpu, history->process.pid) : !filled)
        history->kind = GPU_HOLDER_NONE;
    if (!filled && !gpu->processes.count)
        return;
    /* A job or a login that comes after the fault does not explain it. */
    if (history->kind == GPU_HOLDER_DRIVER && history->reported)
        return;
    bool pending = history->kind != GPU_HOLDER_NONE && !history->reported;
    if (!pending && !pass->scanned && pass->now < history->scan_due)
        return;
    history->scan_due = pass->now + SCAN_INTERVAL;
    enum gpu_holder_kind kind = find_holder(pass, gpu, history);
    if (kind != history->kind)
        history->since = read_time(pass, gpu);
    history->kind = kind;
}

static void report_process(const struct gpu *gpu, const struct gpu_leftover *history,
                           struct findings *out)
{
    const struct process *process = &history->process;
    struct label owner = user_name(process->uid);
    bool stray = history->kind == GPU_HOLDER_STRAY;
    auto_free char *origin = stray
                                 ? text_format("that job %lld left behind", (long long)history->job)
                                 : xstrdup("outside any job");
    struct finding *finding =
        gpu_finding_add(out, gpu, CODE_GPU_LEFTOVER, SEVERITY_WARN, GPU_REPAIR_NONE,
                        "is held by a process of %s (%.32s, pid %d) %s", owner.text, process->name,
                        process->pid, origin);
    finding->blame = stray ? BLAME_JOB : BLAME_UNKNOWN;
    finding_advise(finding, "End the process, or the next job may find too little GPU memory.");
    if (stray) {
        finding_advise(finding, "clean_up = on ends such processes.");
        finding_set_number(finding, "job", history->job);
    }
    finding_set_number(finding, "pid", process->pid);
    finding_set_number(finding, "uid", process->uid);
    finding_set_text(finding, "owner", owner.text);
    if (gpu->memory_used_bytes >= 0)
        finding_set_number(finding, "used_bytes", gpu->memory_used_bytes);
}

static void report_memory(const struct gpu *gpu, bool fault, struct findings *out)
{
    struct finding *finding = gpu_finding_add(
        out, gpu, CODE_GPU_LEFTOVER, fault ? SEVERITY_FAIL : SEVERITY_WARN,
        fault ? GPU_REPAIR_RESET : GPU_REPAIR_NONE, "has %s of memory in use that no process owns",
        text_size(gpu->memory_used_bytes).text);
    if (!fault) {
        finding->blame = BLAME_UNKNOWN;
        finding_advise(finding, "If it stays so when no user is on the node, reset the GPU.");
    }
    finding_set_number(finding, "used_bytes", gpu->memory_used_bytes);
}

void gpu_leftover_judge(struct check_pass *pass, const struct gpu *gpu,
                        struct gpu_leftover *history, struct findings *out)
{
    update(pass, gpu, history);
    history->reported = history->kind != GPU_HOLDER_NONE && has_lasted(pass, gpu, history);
    if (history->kind == GPU_HOLDER_NONE || (pass->state && !history->reported))
        return;
    if (is_process(history->kind))
        report_process(gpu, history, out);
    else
        report_memory(gpu, history->kind == GPU_HOLDER_DRIVER && history->reported, out);
}
