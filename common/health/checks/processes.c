/* Processes that are stuck in the kernel, and those that a finished job left behind.
 *
 * Any user can put a process in state D. It is the node's fault only when the process has been
 * killed and still cannot go, because it waits for one of the node's own devices.
 */
#include <stdio.h>

#include "base/user.h"
#include "gpu/helper.h"
#include "health/wait_channel.h"

#define MAX_STRAY_JOBS 8

/* A process whose `mark` has not changed since `since`. */
struct tracked_pid {
    int64_t pid, mark, since;
};

/* Sorted by pid. */
struct tracked_pids {
    struct tracked_pid *at;
    size_t count;
};

struct history {
    struct tracked_pids stuck, strays;
    struct wait_channels waits;
};

/* Parts of the names of kernel functions. */
static const char *const waits_on_purpose[] = {"vfork", "kernel_clone", "do_fork", "refrigerator"};

static bool mentions(const char *text, const char *const *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(text, parts[i]))
            return true;
    return false;
}

static int compare_pids(const void *a, const void *b)
{
    return (int)(((const struct tracked_pid *)a)->pid - ((const struct tracked_pid *)b)->pid);
}

/* Notes a process in `now_seen`, and returns for how long it has had this mark. */
static int64_t track(const struct tracked_pids *before, struct tracked_pids *now_seen,
                     struct tracked_pid seen)
{
    const struct tracked_pid *known =
        before->count ? bsearch(&seen, before->at, before->count, sizeof seen, compare_pids) : NULL;
    int64_t now = seen.since;
    if (known && known->mark == seen.mark)
        seen.since = known->since;
    *array_push(now_seen) = seen;
    return now - seen.since;
}

static void replace_tracked(struct tracked_pids *before, struct tracked_pids *now_seen)
{
    array_sort(now_seen, compare_pids);
    free(before->at);
    *before = *now_seen;
}

struct stuck {
    const struct process *longest;
    int64_t waited, count;
};

static void report_stuck(const struct stuck *stuck, bool nodes_fault, struct findings *out)
{
    const struct process *process = stuck->longest;
    if (!process)
        return;
    char lasting[96] = "";
    if (stuck->waited)
        snprintf(lasting, sizeof lasting, " for %s", text_duration(stuck->waited).text);
    struct finding *finding =
        findings_add(out, CODE_PROCESS_UNKILLABLE, nodes_fault ? SEVERITY_FAIL : SEVERITY_WARN,
                     nodes_fault ? BLAME_NODE : BLAME_UNKNOWN,
                     "%lld %s been stuck in state D%s%s (pid %d, in %s)", (long long)stuck->count,
                     text_plural((uint64_t)stuck->count, "process has", "processes have"), lasting,
                     process->killed ? ", though killed" : "", process->pid,
                     text_or(process->wait, "the kernel"));
    finding_advise(finding,
                   nodes_fault
                       ? "A driver or a device is blocking it. The node probably needs a reboot."
                       : "It probably waits for a filesystem or a device.");
    finding_set_subject(finding, nodes_fault ? "killed" : "waiting");
    finding_set_number(finding, "pid", process->pid);
    finding_set_text(finding, "wait", process->wait);
}

static int64_t find_stuck(struct check_pass *pass, struct history *history, struct findings *out)
{
    struct tracked_pids seen = {0};
    struct stuck at_fault = {0}, waiting = {0};
    array_each (process, &pass->processes) {
        if (process->uid == 0 && text_equal(process->name, GPU_HELPER_NAME))
            continue; /* the gpu-driver check reports it */
        if (!process->blocked || (!process->killed && mentions(process->wait, waits_on_purpose,
                                                               COUNT(waits_on_purpose))))
            continue;
        int64_t mark = process->switches * 2 + process->killed;
        int64_t waited =
            track(&history->stuck, &seen, (struct tracked_pid){process->pid, mark, pass->now});
        if (pass->state ? waited < pass->config->unkillable_after : !process->killed)
            continue;
        bool nodes_fault = pass->state && process->killed &&
                           wait_channel_is_local(&history->waits, pass, process->wait);
        struct stuck *kind = nodes_fault ? &at_fault : &waiting;
        kind->count++;
        if (!kind->longest || waited > kind->waited)
            *kind = (struct stuck){process, waited, kind->count};
    }
    replace_tracked(&history->stuck, &seen);
    report_stuck(&at_fault, true, out);
    report_stuck(&waiting, false, out);
    return at_fault.count + waiting.count;
}

struct strays {
    int64_t job, count, resident;
    const struct process *first;
};

static void report_strays(const struct strays *strays, struct findings *out)
{
    struct label owner = user_name(strays->first->uid);
    struct finding *finding =
        findings_add(out, CODE_PROCESS_STRAY, SEVERITY_WARN, BLAME_JOB,
                     "job %lld of %s left %lld %s behind (%s, pid %d), holding %s",
                     (long long)strays->job, owner.text, (long long)strays->count,
                     text_plural((uint64_t)strays->count, "process", "processes"),
                     strays->first->name, strays->first->pid, text_size(strays->resident).text);
    auto_free char *subject = text_format("%lld", (long long)strays->job);
    finding_advise(finding,
                   "The job has no step there any more. clean_up = on ends such processes.");
    finding_set_subject(finding, subject);
    finding_set_number(finding, "job", strays->job);
    finding_set_number(finding, "pid", strays->first->pid);
    finding_set_number(finding, "uid", strays->first->uid);
    finding_set_text(finding, "owner", owner.text);
}

static int64_t find_strays(struct check_pass *pass, struct history *history, struct findings *out)
{
    struct tracked_pids seen = {0};
    struct strays jobs[MAX_STRAY_JOBS] = {0};
    int64_t count = 0;
    array_each (process, &pass->processes) {
        int64_t job = process_stray_of(pass->live, &pass->processes, process);
        if (!job)
            continue;
        int64_t waited =
            track(&history->strays, &seen, (struct tracked_pid){process->pid, job, pass->now});
        if (pass->state && waited < pass->config->stray_after)
            continue;
        count++;
        for (struct strays *strays = jobs; strays < jobs + COUNT(jobs); strays++) {
            if (!strays->first)
                *strays = (struct strays){.job = job, .first = process};
            if (strays->job == job) {
                strays->count++;
                strays->resident += process->resident;
                break;
            }
        }
    }
    replace_tracked(&history->strays, &seen);
    for (size_t i = 0; i < COUNT(jobs) && jobs[i].first; i++)
        report_strays(&jobs[i], out);
    return count;
}

static void run(struct check_pass *pass, struct check_result *result)
{
    const struct processes *processes = check_processes(pass);
    if (pass->scan_error || !processes->count) {
        check_set_unknown(result, "proc/PID", pass->scan_error ? pass->scan_error : -ENOENT);
        return;
    }
    struct history *history = check_data(pass);
    int64_t stuck = find_stuck(pass, history, &result->findings);
    int64_t strays = find_strays(pass, history, &result->findings);
    pass->rerun |= history->stuck.count || history->strays.count;
    check_measure(result, "processes", NULL, (int64_t)processes->count);
    check_describe(result, "%zu processes, %lld stuck, %lld left behind", processes->count,
                   (long long)stuck, (long long)strays);
}

static void free_data(void *data)
{
    struct history *history = data;
    free(history->stuck.at);
    free(history->strays.at);
    wait_channels_free(&history->waits);
}

static void save(const void *data, json_object *saved)
{
    const struct history *history = data;
    json_object *list = json_set_list(saved, "stuck");
    array_each (seen, &history->stuck) {
        json_object *item = json_append_object(list);
        json_set_number(item, "pid", seen->pid);
        json_set_number(item, "mark", seen->mark);
        json_set_number(item, "since", seen->since);
    }
}

static void restore(void *data, json_object *saved, bool same_boot)
{
    struct history *history = data;
    json_object *list = same_boot ? json_list(saved, "stuck") : NULL;
    json_each (item, list)
        *array_push(&history->stuck) =
            (struct tracked_pid){json_number(item, "pid", 0), json_number(item, "mark", 0),
                                 json_number(item, "since", 0)};
}

const struct check processes_check = {
    .name = "processes",
    .codes = CHECK_CODES(CODE_PROCESS_UNKILLABLE, CODE_PROCESS_STRAY),
    .run = run,
    .schedule = CHECK_COSTLY,
    .data_size = sizeof(struct history),
    .free = free_data,
    .save = save,
    .restore = restore,
};
