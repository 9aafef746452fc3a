/* Processes that are stuck in the kernel, and those that a finished job left behind.
 *
 * Any user can put a process in state D. It is the node's fault only when the process has been
 * killed and still cannot go, and not because of a filesystem that a user or a server holds up.
 */
#include <stdio.h>

#include "base/user.h"
#include "health/check.h"

#define MAX_STRAY_JOBS 8

/* Parts of the names of kernel functions. */
static const char *const waits_on_purpose[] = {"vfork", "kernel_clone", "do_fork", "refrigerator"};
static const char *const waits_on_others[] = {"fuse",
                                              "request_wait_answer",
                                              "userfault",
                                              "nfs",
                                              "rpc_",
                                              "ptlrpc",
                                              "cl_sync",
                                              "ldlm",
                                              "cxiWait",
                                              "ceph",
                                              "cifs",
                                              "wait_for_response",
                                              "page_bit",
                                              "folio_wait",
                                              "rwsem",
                                              "lock_page",
                                              "d_alloc_parallel",
                                              "autofs"};

static bool mentions(const char *text, const char *const *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(text, parts[i]))
            return true;
    return false;
}

static int compare_sightings(const void *a, const void *b)
{
    return (int)(((const struct tracked_pid *)a)->pid - ((const struct tracked_pid *)b)->pid);
}

/* Notes a process in `now_seen`, and returns for how long it has had this mark. */
static int64_t sight(const struct tracked_pids *before, struct tracked_pids *now_seen,
                     struct tracked_pid seen)
{
    const struct tracked_pid *known =
        before->count ? bsearch(&seen, before->at, before->count, sizeof seen, compare_sightings)
                      : NULL;
    int64_t now = seen.since;
    if (known && known->mark == seen.mark)
        seen.since = known->since;
    struct tracked_pid *slot = array_push(now_seen);
    if (slot)
        *slot = seen;
    return now - seen.since;
}

static void keep(struct tracked_pids *memory, struct tracked_pids *now_seen)
{
    array_sort(now_seen, compare_sightings);
    free(memory->at);
    *memory = *now_seen;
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
                       ? "A driver or a device does not let go. The node probably needs a reboot."
                       : "It probably waits for a filesystem or a device.");
    finding_set_subject(finding, nodes_fault ? "killed" : "waiting");
    finding_set_number(finding, "pid", process->pid);
    finding_set_text(finding, "wait", process->wait);
}

static int64_t find_stuck(struct check_pass *pass, struct check_state *memory, struct findings *out)
{
    struct tracked_pids seen = {0};
    struct stuck at_fault = {0}, waiting = {0};
    array_each (process, &pass->processes) {
        if (!process->blocked || (!process->killed && mentions(process->wait, waits_on_purpose,
                                                               COUNT(waits_on_purpose))))
            continue;
        int64_t mark = process->switches * 2 + process->killed;
        int64_t waited =
            sight(&memory->stuck, &seen, (struct tracked_pid){process->pid, mark, pass->now});
        if (pass->memory ? waited < pass->config->unkillable_after : !process->killed)
            continue;
        /* Some kernels do not say where it waits, and that could be anywhere. */
        bool excused = !process->wait[0] ||
                       mentions(process->wait, waits_on_others, COUNT(waits_on_others)) ||
                       mentions(process->wait, waits_on_purpose, COUNT(waits_on_purpose));
        struct stuck *kind = pass->memory && process->killed && !excused ? &at_fault : &waiting;
        kind->count++;
        if (!kind->longest || waited > kind->waited)
            *kind = (struct stuck){process, waited, kind->count};
    }
    keep(&memory->stuck, &seen);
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

static int64_t find_strays(struct check_pass *pass, struct check_state *memory,
                           struct findings *out)
{
    struct tracked_pids seen = {0};
    struct strays jobs[MAX_STRAY_JOBS] = {0};
    int64_t count = 0;
    array_each (process, &pass->processes) {
        int64_t job = process_stray_of(pass->live, &pass->processes, process);
        if (!job)
            continue;
        int64_t waited =
            sight(&memory->strays, &seen, (struct tracked_pid){process->pid, job, pass->now});
        if (pass->memory && waited < pass->config->stray_after)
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
    keep(&memory->strays, &seen);
    for (size_t i = 0; i < COUNT(jobs) && jobs[i].first; i++)
        report_strays(&jobs[i], out);
    return count;
}

void leftovers_check(struct check_pass *pass, struct check_result *result)
{
    const struct processes *processes = check_processes(pass);
    if (pass->scan_result < 0 || !processes->count) {
        check_set_unknown(result, "proc/PID", pass->scan_result < 0 ? pass->scan_result : -ENOENT);
        return;
    }
    struct check_state none = {0}, *memory = pass->memory ? pass->memory : &none;
    int64_t stuck = find_stuck(pass, memory, &result->findings);
    int64_t strays = find_strays(pass, memory, &result->findings);
    check_state_free(&none);
    check_measure(result, "processes", (int64_t)processes->count);
    check_describe(result, "%zu processes, %lld stuck, %lld left behind", processes->count,
                   (long long)stuck, (long long)strays);
}
