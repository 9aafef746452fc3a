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

void launch_read_supply(struct daemon *daemon, struct supply *supply)
{
    const struct config *config = &daemon->service.config;
    struct check_pass pass = {.config = config,
                              .memory = &daemon->monitor.memory,
                              .now = clock_steady(),
                              .job_running = true};
    check_pass_open(&pass, config->root, "/");
    supply_read(supply, &pass);
    check_pass_close(&pass);
}

void launch_prepare(struct live_step *step)
{
    struct daemon *daemon = step->daemon;
    struct part *part = &step->part;
    struct live_step *other;
    LIST_FOREACH (other, &daemon->steps, link) {
        if (other == step || !other->opened)
            continue;
        step->job_was_here |= other->part.step.job == part->step.job &&
                              (step_has_ranks(&other->part.step) || !step_has_ranks(&part->step) ||
                               findings_find(&other->part.findings, "launch.memory") ||
                               part->step.started - other->part.step.started > FRESH);
        step->others_were_here |=
            other->part.step.job != part->step.job || step_has_ranks(&other->part.step);
    }
    launch_read_supply(daemon, &step->supply);
    monitor_notice_cpu(daemon);
    part->resumed = clock_wall() - part->step.started > FRESH;
    part->memory_available = part->resumed ? -1 : step->supply.memory_available;
    part->overcommit = step->supply.overcommit;
}

/* The launch check ran as the user, who could have made it say anything. So it may speak of this
 * launch alone, and never blame the node. */
static void take_claims(const struct live_step *step, const struct message *message, bool failures,
                        struct findings *out)
{
    auto_findings struct findings claims = {0};
    auto_ranges struct ranges ranks = {0};
    message_findings(message, MAX_LAUNCH_FINDINGS, &claims);
    if (step_has_ranks(&step->part.step) && !step->part.proxy)
        part_ranks(&step->part, &ranks);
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
    struct part *part = &step->part;
    if (!part->tasks.count || !step_has_ranks(&part->step))
        return;
    int64_t first = part->tasks.at[0].rank;
    step->rank_offset = min64(max64(message_number(launch, "rank", first) - first, 0), INT32_MAX);
    array_each (task, &part->tasks)
        task->rank += step->rank_offset;
    part->step.node_index = message_number(launch, "node_index", part->step.node_index);
}

static void take_program(struct part *part, const struct message *launch)
{
    char clean[320];
    part->libraries = message_number(launch, "libraries", 0);
    part->mpi = message_text(launch, "mpi") != NULL;
    part->proxy = part->guest || message_number(launch, "proxy", 0);
    message_each (field, launch) {
        const char *build = field_value(field, "build"), *program = field_value(field, "program");
        if (build || program)
            text_set(clean, build ? build : program);
        if (build && part->builds.count < MAX_BUILDS)
            names_add(&part->builds, clean);
        if (program && part->proxy)
            text_replace(&part->step.program, clean);
    }
}

static void judge_resources(struct live_step *step, const struct message *launch,
                            struct findings *out)
{
    const struct part *part = &step->part;
    bool has_ranks = step_has_ranks(&part->step);
    auto_ranges struct ranges ranks = {0};
    step->uses_fabric = has_ranks && message_number(launch, "fabric", 0);
    struct demand demand = {
        .memory = part->step.memory,
        .ranks = part->proxy ? message_number(launch, "local_ranks", 1) : part->step.local_tasks,
        .nodes = part->step.node_count + part->proxy,
        .memlock = message_number(launch, "memlock", -1),
        .uses_fabric = step->uses_fabric,
        .job_was_here = step->job_was_here,
        .others_are_here = step->others_were_here,
    };
    size_t first = out->count;
    if (!part->resumed)
        resources_judge(&step->supply, &demand, &step->daemon->service.config, out);
    if (has_ranks && !part->proxy)
        part_ranks(part, &ranks);
    for (size_t i = first; i < out->count; i++)
        finding_set_ranks(&out->at[i], &ranks);
}

void launch_judge(struct live_step *step, const struct message *launch, struct findings *out)
{
    auto_findings struct findings suspicions = {0};
    renumber(step, launch);
    take_program(&step->part, launch);
    take_claims(step, launch, false, out);
    take_claims(step, launch, true, &suspicions);
    step->part.launch = suspicions.count                     ? LAUNCH_DOUBTED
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
        step->part.launch = LAUNCH_FAILED;
    else if (step->part.launch == LAUNCH_DOUBTED)
        step->part.launch = LAUNCH_UNCHECKED;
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
    struct part *part = &step->part;
    struct finding *finding = findings_find(&part->findings, "launch.no-check-in");
    auto_ranges struct ranges late = {0};
    array_each (task, &part->tasks)
        if (is_waiting(task))
            ranges_add(&late, (uint32_t)task->rank, (uint32_t)task->rank);
    if (!late.count && part->tasks.count) {
        /* Tasks that were killed while they waited have not come. */
        if (finding && finding->severity == SEVERITY_FAIL && !part_has_failed_task(part)) {
            finding->severity = SEVERITY_INFO;
            step_changed(step);
        }
        return;
    }
    timer_set(step->roll_timer, ROLL_AGAIN);
    if (finding)
        return;
    finding = findings_add(&part->findings, "launch.no-check-in", SEVERITY_FAIL, BLAME_NODE,
                           "tasks have not started");
    finding_count(finding, "waited", part->step.check_in);
    if (!part->proxy)
        finding_set_ranks(finding, &late);
    step_changed(step);
}
