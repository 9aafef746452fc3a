#include "node/steps/launch.h"

#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/hub_client/uplink.h"
#include "node/steps/resources.h"

/* A step that is older than this has already taken its share of the node. */
#define NEW_STEP_AGE (2 * SECOND)
#define MAX_CLAIMED_RANKS (4 * KB) /* as text */
#define CHECK_IN_RETRY (2 * SECOND)
/* The hub compares the nodes' builds once a step has lasted this long. One that has ended by then
 * can no longer be shown a message, and its report would only take CPU from its own exit. */
#define COMPARE_BUILDS_AFTER 100
/* A job may report this many launches on the user socket at once, and then one for each interval. A
 * large message counts as several, or a job could push others' events out of the spool. */
#define USER_LAUNCH_BURST 64
#define USER_LAUNCH_INTERVAL (SECOND / 4)
#define USER_LAUNCH_BYTES (8 * KB)

struct step_launch {
    struct node_resources resources; /* as the step opened */
    struct step_needs needs;
    int64_t rank_offset;
    bool deferred;          /* the launch check has no result yet */
    bool awaited;           /* the hub waits for that */
    int64_t bucket_full_at; /* of the rate limit on its job's own launch reports */
    struct event *check_in_timer, *compare_timer;
};

static void read_resources(struct node_resources *resources)
{
    struct check_pass pass = monitor_new_pass(true);
    check_pass_open(&pass, node_config()->root, "/");
    node_resources_read(resources, &pass);
    check_pass_close(&pass);
}

static void on_check_in_timer(evutil_socket_t fd, short what, void *step)
{
    (void)fd, (void)what;
    launch_check_in(step);
}

static bool has_running_task(const struct live_step *step)
{
    array_each (task, &step->report.tasks)
        if (!task->ended)
            return true;
    return false;
}

static void on_compare_timer(evutil_socket_t fd, short what, void *step)
{
    (void)fd, (void)what;
    if (has_running_task(step))
        uplink_flush_within(0);
}

/* Other steps may hold the resources that this one finds missing. */
static void note_other_steps(const struct live_step *step, struct step_needs *needs)
{
    const struct step *own = &step->report.step;
    steps_each (live) {
        const struct step *other = &live->report.step;
        if (live == step)
            continue;
        needs->job_was_here |=
            other->job == own->job && (step_has_ranks(other) || !step_has_ranks(own) ||
                                       findings_find(&live->report.findings, CODE_LAUNCH_MEMORY) ||
                                       own->started - other->started > NEW_STEP_AGE);
        needs->others_are_here |= other->job != own->job || step_has_ranks(other);
    }
}

void launch_open_step(struct live_step *step)
{
    struct step_report *report = &step->report;
    const struct step *own = &report->step;
    struct step_launch *launch = step->launch = xcalloc(1, sizeof *launch);
    launch->check_in_timer = timer_new(node_service(), on_check_in_timer, step);
    launch->compare_timer = timer_new(node_service(), on_compare_timer, step);
    note_other_steps(step, &launch->needs);
    read_resources(&launch->resources);
    monitor_refresh_cpu();
    report->resumed = clock_wall() - own->started > NEW_STEP_AGE;
    report->memory_available = report->resumed ? -1 : launch->resources.memory_available;
    report->overcommit = launch->resources.overcommit;
    if (step_has_ranks(own) && own->check_in > 0)
        timer_set(launch->check_in_timer,
                  max64(own->started + min64(own->check_in, DAY) - clock_wall(), SECOND / 10));
}

void launch_close_step(struct live_step *step)
{
    event_free(step->launch->check_in_timer);
    event_free(step->launch->compare_timer);
    findings_free(&step->launch->resources.links);
    free(step->launch);
}

/* The launch check ran as the user, who could have forged its result. So only launch findings are
 * accepted, and they never blame the node. */
static void take_claims(const struct live_step *step, const struct message *message, bool failures,
                        struct findings *out)
{
    auto_findings struct findings claims = {0};
    auto_ranges struct ranges ranks = {0};
    message_findings(message, MAX_LAUNCH_FINDINGS, &claims);
    if (step_tasks_are_ranks(step))
        step_report_ranks(&step->report, &ranks);
    array_each (claim, &claims) {
        if (code_family(claim->code) != FAMILY_LAUNCH ||
            (claim->severity == SEVERITY_FAIL) != failures)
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
    step->launch->rank_offset =
        min64(max64(message_number(launch, "rank", first) - first, 0), INT32_MAX);
    array_each (task, &report->tasks)
        task->rank += step->launch->rank_offset;
    report->step.node_index = message_number(launch, "node_index", report->step.node_index);
}

int64_t launch_rank_offset(const struct live_step *step)
{
    return step->launch->rank_offset;
}

static void take_program(struct step_report *report, const struct message *launch)
{
    char clean[320];
    report->libraries = message_number(launch, "libraries", 0);
    report->mpi = message_text(launch, "mpi") != NULL;
    report->proxy = report->external || message_number(launch, "proxy", 0);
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

/* Takes what only the task could see. */
static void take_limits(struct live_step *step, const struct message *launch)
{
    struct node_resources *resources = &step->launch->resources;
    step->launch->needs.memlock = message_number(launch, "memlock", -1);
    if (resources->shm_size > 0) { /* the job's /dev/shm may be another than the node's */
        resources->shm_size = max64(message_number(launch, "shm_size", resources->shm_size), 0);
        resources->shm_used = max64(message_number(launch, "shm_used", resources->shm_used), 0);
    }
}

static void take_needs(struct live_step *step, const struct message *result)
{
    const struct step_report *report = &step->report;
    struct step_needs *needs = &step->launch->needs;
    needs->memory = report->step.memory;
    needs->ranks =
        report->proxy ? message_number(result, "local_ranks", 1) : report->step.local_tasks;
    needs->nodes = report->step.node_count + report->proxy;
    needs->uses_fabric = step_has_ranks(&report->step) && message_number(result, "fabric", 0);
}

/* Appends the shortages that the report does not have yet. */
static void judge_resources(const struct live_step *step, const struct step_needs *needs,
                            struct findings *out)
{
    const struct step_report *report = &step->report;
    auto_findings struct findings found = {0};
    auto_ranges struct ranges ranks = {0};
    if (!report->resumed)
        resources_judge(&step->launch->resources, needs, node_config(), &found);
    if (found.count && step_tasks_are_ranks(step))
        step_report_ranks(report, &ranks);
    array_each (finding, &found) {
        finding_set_ranks(finding, &ranks);
        if (!findings_find(&report->findings, finding->code))
            findings_copy(out, finding);
    }
}

static void judge_result(struct live_step *step, const struct message *result, struct findings *out)
{
    auto_findings struct findings suspicions = {0};
    take_program(&step->report, result);
    take_needs(step, result);
    take_claims(step, result, false, out);
    take_claims(step, result, true, &suspicions);
    if (!step->launch->deferred)
        step->report.launch = suspicions.count                     ? LAUNCH_UNCONFIRMED
                              : message_number(result, "clean", 0) ? LAUNCH_CLEAN
                                                                   : LAUNCH_UNCHECKED;
    judge_resources(step, &step->launch->needs, out);
}

static void request_check(struct live_step *step)
{
    if (step->launch->deferred)
        connection_send(step->connection, MESSAGE_CHECK_NOW, &(struct buf){0});
    step->launch->awaited = true;
}

/* Only the check tells whether the program uses the fabric. */
static bool has_any_shortage(const struct live_step *step)
{
    auto_findings struct findings found = {0};
    struct step_needs needs = step->launch->needs;
    needs.uses_fabric = true;
    judge_resources(step, &needs, &found);
    return found.count;
}

void launch_judge(struct live_step *step, const struct message *launch, struct findings *out)
{
    step->launch->deferred = !step->report.external && message_number(launch, "deferred", 0);
    renumber(step, launch);
    take_limits(step, launch);
    judge_result(step, launch, out);
    if (step->launch->deferred && (step->launch->awaited || has_any_shortage(step)))
        request_check(step);
    if (step->report.external)
        return;
    if (step->report.proxy) /* its job can be shown a message even after the step has ended */
        uplink_flush_within(COMPARE_BUILDS_AFTER);
    else if (step->report.builds.count)
        timer_set(step->launch->compare_timer, COMPARE_BUILDS_AFTER);
}

void launch_judge_deferred(struct live_step *step, const struct message *result,
                           struct findings *out)
{
    bool has_started = step->report.launch == LAUNCH_CLEAN;
    step->launch->deferred = false;
    judge_result(step, result, out);
    if (has_started && step->report.launch == LAUNCH_UNCHECKED)
        step->report.launch = LAUNCH_CLEAN;
    if (step->launch->awaited || (step->report.builds.count && has_running_task(step)))
        uplink_flush(true);
}

void launch_request_checks(void)
{
    steps_each (step)
        if (step->report.launch == LAUNCH_PENDING)
            request_check(step);
}

void launch_task_succeeded(struct live_step *step)
{
    if (!step->launch->deferred || step->report.launch != LAUNCH_PENDING)
        return;
    step->report.launch = LAUNCH_CLEAN;
    if (step->launch->awaited)
        uplink_flush(true);
}

void launch_confirm(struct live_step *step, const struct message *failed, struct findings *out)
{
    size_t before = out->count;
    take_claims(step, failed, true, out);
    if (out->count > before)
        step->report.launch = LAUNCH_FAILED;
    else if (step->report.launch <= LAUNCH_UNCONFIRMED)
        step->report.launch = LAUNCH_UNCHECKED;
}

bool launch_rate_limit_allows(struct live_step *step, size_t bytes)
{
    int64_t now = clock_steady(), *full_at = &step->launch->bucket_full_at;
    if (*full_at > now + USER_LAUNCH_BURST * USER_LAUNCH_INTERVAL)
        return false;
    *full_at =
        max64(*full_at, now) + USER_LAUNCH_INTERVAL * (1 + (int64_t)bytes / USER_LAUNCH_BYTES);
    return true;
}

/* Until exec, a task is a copy of slurmstepd. */
bool launch_is_before_exec(int pid)
{
    char path[48], program[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return readlink(path, program, sizeof program - 1) > 0 &&
           text_after(text_basename(program), "slurmstepd");
}

void launch_check_in(struct live_step *step)
{
    struct step_report *report = &step->report;
    struct finding *finding = findings_find(&report->findings, CODE_LAUNCH_NO_CHECK_IN);
    auto_ranges struct ranges late = {0};
    array_each (task, &report->tasks)
        if (!task->ended && launch_is_before_exec((int)task->pid))
            ranges_add(&late, (uint32_t)task->rank, (uint32_t)task->rank);
    if (!late.count && report->tasks.count) {
        /* The finding stays a failure if tasks were killed while they waited. */
        if (finding && finding->severity == SEVERITY_FAIL && !step_report_has_failed_task(report)) {
            finding->severity = SEVERITY_INFO;
            step_changed(step);
        }
        return;
    }
    timer_set(step->launch->check_in_timer, CHECK_IN_RETRY);
    if (finding)
        return;
    finding = findings_add(&report->findings, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_FAIL, BLAME_NODE,
                           "tasks have not started");
    finding_set_number(finding, "waited", report->step.check_in);
    if (!report->proxy)
        finding_set_ranks(finding, &late);
    step_changed(step);
}

void launch_find_new_faults(const struct live_step *step, struct findings *out)
{
    const struct step_launch *launch = step->launch;
    struct node_resources now;
    read_resources(&now);
    /* A link that was already down does not matter to a program that does not use the fabric. */
    if (launch->needs.uses_fabric || now.links.count > launch->resources.links.count)
        findings_append(out, &now.links);
    if (now.uncorrected > max64(launch->resources.uncorrected, 0))
        findings_add(out, CODE_MEMORY_ECC, SEVERITY_FAIL, BLAME_NODE,
                     "the memory had an uncorrected error while the step ran");
    findings_free(&now.links);
}
