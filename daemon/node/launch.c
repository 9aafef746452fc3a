/* Judges a step's launch on this node: what the plugin's check claims, and what only root or the
 * daemon can know. */
#include <limits.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "node.h"

/* A step that is heard of later than this has already taken its share of the node. */
#define FRESH (2 * SECOND)
#define MAX_CLAIMED_RANKS (4 * KB) /* as text */
#define ROLL_AGAIN (2 * SECOND)

void launch_read_supply(struct daemon *daemon, struct node_resources *supply)
{
    const struct config *config = &daemon->service.config;
    struct check_pass pass = {.config = config,
                              .memory = &daemon->monitor.memory,
                              .now = clock_steady(),
                              .job_running = true};
    check_pass_open(&pass, config->root, "/");
    node_resources_read(supply, &pass);
    check_pass_close(&pass);
}

void launch_prepare(struct live_step *step)
{
    struct daemon *daemon = step->daemon;
    struct step_report *report = &step->report;
    struct live_step *other;
    LIST_FOREACH (other, &daemon->steps, link) {
        if (other == step || !other->opened)
            continue;
        step->job_was_here |=
            other->report.step.job == report->step.job &&
            (step_has_ranks(&other->report.step) || !step_has_ranks(&report->step) ||
             findings_find(&other->report.findings, CODE_LAUNCH_MEMORY) ||
             report->step.started - other->report.step.started > FRESH);
        step->others_were_here |=
            other->report.step.job != report->step.job || step_has_ranks(&other->report.step);
    }
    launch_read_supply(daemon, &step->supply);
    monitor_notice_cpu(daemon);
    report->resumed = clock_wall() - report->step.started > FRESH;
    report->memory_available = report->resumed ? -1 : step->supply.memory_available;
    report->overcommit = step->supply.overcommit;
}

/* The launch check ran as the user, who could have made it say anything. So it may speak of this
 * launch alone, and never blame the node. */
static void take_claims(const struct live_step *step, const struct message *message, bool failures,
                        struct findings *out)
{
    auto_findings struct findings claims = {0};
    auto_ranges struct ranges ranks = {0};
    message_findings(message, MAX_LAUNCH_FINDINGS, &claims);
    if (step_has_ranks(&step->report.step) && !step->report.proxy)
        step_report_ranks(&step->report, &ranks);
    array_each (claim, &claims) {
        if (!text_after(claim->code, "launch.") || (claim->severity == SEVERITY_FAIL) != failures)
            continue;
        claim->blame = claim->blame == BLAME_JOB ? BLAME_JOB : BLAME_UNKNOWN;
        if (!claim->ranks || strlen(claim->ranks) > MAX_CLAIMED_RANKS)
            finding_set_ranks(claim, &ranks);
        findings_copy(out, claim);
    }
}

/* Slurm numbers the ranks and nodes of each component of a heterogeneous step from 0. */
static void renumber(struct live_step *step, const struct message *launch)
{
    struct step_report *report = &step->report;
    if (!report->tasks.count || !step_has_ranks(&report->step))
        return;
    int64_t first = report->tasks.at[0].rank;
    step->rank_offset = min64(max64(message_number(launch, "rank", first) - first, 0), INT32_MAX);
    array_each (task, &report->tasks)
        task->rank += step->rank_offset;
    report->step.node_index = message_number(launch, "node_index", report->step.node_index);
}

static void take_program(struct step_report *report, const struct message *launch)
{
    char clean[320];
    report->libraries = message_number(launch, "libraries", 0);
    report->mpi = message_text(launch, "mpi") != NULL;
    report->proxy = report->guest || message_number(launch, "proxy", 0);
    message_each (field, launch) {
        const char *build = field_value(field, "build"), *program = field_value(field, "program");
        if (build || program)
            text_set(clean, build ? build : program);
        if (build && report->builds.count < MAX_BUILDS)
            names_add(&report->builds, clean);
        if (program && report->proxy)
            text_replace(&report->step.program, clean);
    }
}

static void judge_resources(struct live_step *step, const struct message *launch,
                            struct findings *out)
{
    const struct step_report *report = &step->report;
    bool has_ranks = step_has_ranks(&report->step);
    auto_ranges struct ranges ranks = {0};
    step->uses_fabric = has_ranks && message_number(launch, "fabric", 0);
    struct step_needs demand = {
        .memory = report->step.memory,
        .ranks =
            report->proxy ? message_number(launch, "local_ranks", 1) : report->step.local_tasks,
        .nodes = report->step.node_count + report->proxy,
        .memlock = message_number(launch, "memlock", -1),
        .uses_fabric = step->uses_fabric,
        .job_was_here = step->job_was_here,
        .others_are_here = step->others_were_here,
    };
    size_t first = out->count;
    if (!report->resumed)
        resources_judge(&step->supply, &demand, &step->daemon->service.config, out);
    if (has_ranks && !report->proxy)
        step_report_ranks(report, &ranks);
    for (size_t i = first; i < out->count; i++)
        finding_set_ranks(&out->at[i], &ranks);
}

void launch_judge(struct live_step *step, const struct message *launch, struct findings *out)
{
    auto_findings struct findings suspicions = {0};
    renumber(step, launch);
    take_program(&step->report, launch);
    take_claims(step, launch, false, out);
    take_claims(step, launch, true, &suspicions);
    step->report.launch = suspicions.count                     ? LAUNCH_UNCONFIRMED
                          : message_number(launch, "clean", 0) ? LAUNCH_CLEAN
                                                               : LAUNCH_UNCHECKED;
    judge_resources(step, launch, out);
    seats_judge_launch(step, out);
}

void launch_confirm(struct live_step *step, const struct message *failed, struct findings *out)
{
    size_t before = out->count;
    take_claims(step, failed, true, out);
    if (out->count > before)
        step->report.launch = LAUNCH_FAILED;
    else if (step->report.launch == LAUNCH_UNCONFIRMED)
        step->report.launch = LAUNCH_UNCHECKED;
}

/* Until exec, a task is a copy of slurmstepd. */
static bool is_waiting(const struct task *task)
{
    char path[48], program[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%lld/exe", (long long)task->pid);
    return !task->ended && readlink(path, program, sizeof program - 1) > 0 &&
           text_after(text_basename(program), "slurmstepd");
}

void launch_call_roll(struct live_step *step)
{
    struct step_report *report = &step->report;
    struct finding *finding = findings_find(&report->findings, CODE_LAUNCH_NO_CHECK_IN);
    auto_ranges struct ranges late = {0};
    array_each (task, &report->tasks)
        if (is_waiting(task))
            ranges_add(&late, (uint32_t)task->rank, (uint32_t)task->rank);
    if (!late.count && report->tasks.count) {
        /* Tasks that were killed while they waited have not come. */
        if (finding && finding->severity == SEVERITY_FAIL && !step_report_has_failed_task(report)) {
            finding->severity = SEVERITY_INFO;
            step_changed(step);
        }
        return;
    }
    timer_set(step->roll_timer, ROLL_AGAIN);
    if (finding)
        return;
    finding = findings_add(&report->findings, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_FAIL, BLAME_NODE,
                           "tasks have not started");
    finding_set_number(finding, "waited", report->step.check_in);
    if (!report->proxy)
        finding_set_ranks(finding, &late);
    step_changed(step);
}
