#include "node/steps/oom.h"

#include <stdio.h>

#include "base/io.h"
#include "job/crash.h"

/* Version 1 writes "no limit" as a number near the largest. */
#define NO_LIMIT (INT64_C(1) << 60)
/* How long a wrapper takes to end after its child is killed. */
#define WRAPPER_DELAY (10 * SECOND)

/* The number in a file, or after `name` at the start of one of its lines; 0 if there is none. */
static int64_t counter(int root, const char *folder, const char *file, const char *name)
{
    auto_buf struct buf text = {0};
    auto_free char *path = text_format("%s/%s", folder, file);
    if (file_read(root, path, 64 * KB, &text) < 0)
        return 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (text_after(line, name))
            return max64(strtoll(line + strlen(name), NULL, 10), 0);
    return 0;
}

static void read_folder(struct memory_group *group, int root, const char *folder, bool is_step)
{
    int64_t limit = max64(counter(root, folder, "memory.max", ""),
                          counter(root, folder, "memory.limit_in_bytes", ""));
    int64_t peak = max64(counter(root, folder, "memory.peak", ""),
                         counter(root, folder, "memory.max_usage_in_bytes", ""));
    /* Version 1's failcnt also counts page cache reaching the limit, so it is weaker evidence. */
    bool met = counter(root, folder, "memory.events", "oom ") ||
               counter(root, folder, "memory.failcnt", "") ||
               counter(root, folder, "memory.memsw.failcnt", "");
    if (is_step)
        group->kills = max64(counter(root, folder, "memory.events", "oom_kill "),
                             counter(root, folder, "memory.oom_control", "oom_kill "));
    if (is_step || (met && !group->met_limit) || !group->limit) {
        group->met_limit = met;
        group->limit = limit < NO_LIMIT ? limit : 0;
        group->peak = peak ? peak : group->peak;
    }
}

/* slurmstepd's own cgroup is the step's, or lies just under it. */
static char *own_folder(int root, int64_t stepd)
{
    auto_buf struct buf text = {0};
    char path[48], *found = NULL;
    snprintf(path, sizeof path, "proc/%lld/cgroup", (long long)stepd);
    if (file_read(root, path, 64 * KB, &text) < 0)
        return NULL;
    for (char *rest = text.data, *line; !found && (line = strsep(&rest, "\n"));) {
        const char *old = strstr(line, ":memory:"), *step = strstr(line, "/step_");
        const char *group = old ? old + strlen(":memory:") : text_after(line, "0::");
        if (group && step > group)
            found = text_format("sys/fs/cgroup%s%.*s", old ? "/memory" : "",
                                (int)(step + 1 + strcspn(step + 1, "/") - group), group);
    }
    return found;
}

void memory_group_read(struct memory_group *group, int root, const struct step *step, int64_t stepd)
{
    long long job = step->job;
    struct label id = step_id_name(step->id);
    char *folders[] = {
        own_folder(root, stepd),
        text_format("sys/fs/cgroup/system.slice/slurmstepd.scope/job_%lld/step_%s", job, id.text),
        text_format("sys/fs/cgroup/memory/slurm/uid_%lld/job_%lld/step_%s", (long long)step->uid,
                    job, id.text)};
    bool found = false;
    *group = (struct memory_group){0};
    for (size_t i = 0; i < COUNT(folders); i++) {
        if (!found && folders[i] && faccessat(root, folders[i], F_OK, 0) == 0) {
            found = true;
            read_folder(group, root, folders[i], true);
            *strrchr(folders[i], '/') = '\0';
            read_folder(group, root, folders[i], false);
        }
        free(folders[i]);
    }
}

static const struct oom_kill *find_kill(const struct step_report *report, const struct task *task,
                                        const struct oom_kills *log)
{
    /* A shell exits with 137 when its child is killed, and the log may not name the child's job. */
    bool by_wrapper = crash_signal(task->status) == SIGKILL && WIFEXITED(task->status);
    const struct oom_kill *found = NULL;
    for (size_t i = 0; i < COUNT(log->kills) && i < log->kill_count; i++) {
        const struct oom_kill *kill = &log->kills[i];
        /* A kill with the step's start time is usually from before the step, so only its pid
         * can tie it to the step. */
        if (kill->pid == task->pid && kill->time >= report->step.started)
            return kill;
        if (kill->time <= report->step.started)
            continue;
        bool recent = task->ended - kill->time < WRAPPER_DELAY;
        if (recent && (kill->job ? kill->job == report->step.job && (by_wrapper || report->proxy)
                                 : by_wrapper && (kill->uid < 0 || kill->uid == report->step.uid)))
            found = kill;
    }
    return found;
}

static struct finding *add_finding(const char *who, bool by_limit, int64_t limit, int64_t peak,
                                   struct findings *out)
{
    auto_buf struct buf text = {0};
    buf_printf(&text, "%s was killed for want of memory: ", who);
    if (by_limit)
        buf_printf(&text, "the job met its own limit%s%s", limit ? " of " : "",
                   limit ? text_size(limit).text : "");
    else
        buf_printf(&text, "the node ran out%s%s%s", limit ? " (the job may use " : "",
                   limit ? text_size(limit).text : "", limit ? ")" : "");
    if (peak)
        buf_printf(&text, ", with a peak of %s", text_size(peak).text);
    bool over_limit = by_limit || (limit && peak > limit);
    struct finding *finding =
        findings_add(out, CODE_CRASH_OOM, SEVERITY_FAIL, over_limit ? BLAME_JOB : BLAME_NODE, "%s",
                     buf_text(&text));
    if (over_limit)
        finding_advise(finding, "Ask for more with --mem or --mem-per-cpu, run fewer ranks a node, "
                                "or make the problem smaller.");
    else
        finding_advise(finding, "No limit of the job's was met. Run fewer ranks a node; if the job "
                                "needs less than the node has, tell the admins.");
    finding_set_subject(finding, by_limit ? "job" : "node");
    if (limit)
        finding_set_number(finding, "limit_bytes", limit);
    if (peak)
        finding_set_number(finding, "peak_bytes", peak);
    return finding;
}

void oom_judge(const struct step_report *report, const struct task *task,
               const struct oom_kills *log, const struct memory_group *group, struct findings *out)
{
    const struct oom_kill *kill = find_kill(report, task, log);
    bool counted = group->kills && (report->proxy || crash_signal(task->status) == SIGKILL);
    if (!kill && !counted)
        return;
    struct oom_kill logged = kill ? *kill : (struct oom_kill){.by_limit = group->met_limit};
    bool is_rank = step_has_ranks(&report->step) && !report->proxy;
    char who[64];
    if (is_rank)
        snprintf(who, sizeof who, "rank %lld", (long long)task->rank);
    else
        snprintf(who, sizeof who, "%s", text_or(logged.name, "a process"));
    int64_t limit = logged.by_limit && logged.limit ? logged.limit
                    : group->limit                  ? group->limit
                                                    : report->step.memory;
    struct finding *finding =
        add_finding(who, logged.by_limit, limit,
                    max64(group->peak, logged.usage ? logged.usage : logged.resident), out);
    auto_ranges struct ranges ranks = {0};
    if (is_rank)
        ranges_add(&ranks, (uint32_t)task->rank, (uint32_t)task->rank);
    finding_set_ranks(finding, &ranks);
}
