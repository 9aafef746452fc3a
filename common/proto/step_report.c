/* The table of a step report, and facts that follow from one. */
#include "proto/step_report.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const launch_names[] = {"pending", "doubted", "unchecked", "clean", "failed"};

/* clang-format off */
#define EXCEPTION(member, kind) FIELD(#member, kind, struct python_exception, member), .omit_default = true
const struct schema python_exception_schema = SCHEMA(struct python_exception,
    {EXCEPTION(time, NUMBER)}, {EXCEPTION(type, TEXT)}, {EXCEPTION(message, TEXT)},
    {EXCEPTION(file, TEXT)}, {EXCEPTION(line, NUMBER)}, {EXCEPTION(peer_error, NUMBER)});

const struct schema task_schema = SCHEMA(struct task,
    {FIELD("rank", NUMBER, struct task, rank)},
    {FIELD("cpus", TEXT, struct task, cpus)},
    {FIELD("status", NUMBER, struct task, status), .omit_default = true},
    {FIELD("ended", NUMBER, struct task, ended), .omit_default = true},
    {FIELD("status_unknown", FLAG, struct task, status_unknown), .omit_default = true},
    {FIELD("rank_offset", NUMBER, struct task, rank_offset), .omit_default = true,
     AT_LEAST(-INT32_MAX), .limit = INT32_MAX},
    {FIELD("exception", STRUCT, struct task, exception), .schema = &python_exception_schema,
     .omit_default = true});

#define TORCHRUN(member, kind) FIELD(#member, kind, struct torchrun, member), .omit_default = true
const struct schema torchrun_schema = SCHEMA(struct torchrun,
    {TORCHRUN(outcome, NUMBER)}, {TORCHRUN(size, NUMBER)},
    {TORCHRUN(ranks, LIST), .schema = &task_schema}, {TORCHRUN(findings, FINDINGS)});

#define WAIT(member, kind) FIELD(#member, kind, struct peer_wait, member), .omit_default = true
const struct schema peer_wait_schema = SCHEMA(struct peer_wait,
    {WAIT(since, NUMBER)}, {WAIT(overdue, FLAG)}, {WAIT(by_torchrun, FLAG)},
    {WAIT(serves_store, FLAG)}, {WAIT(has_launcher, FLAG)}, {WAIT(expected, NUMBER)},
    {WAIT(processes, NUMBER), .limit = MAX_LOCAL_TASKS}, {WAIT(remote_hosts, NUMBER)},
    {WAIT(place, TEXT)});

#define USE(member, kind) FIELD(#member, kind, struct gpu_use, member), .omit_default = true
const struct schema gpu_use_schema = SCHEMA(struct gpu_use,
    {USE(allocated, NUMBER)}, {USE(wanted, NUMBER), AT_LEAST(0)}, {USE(devices, RANGES)},
    {USE(used, RANGES)}, {USE(peak_memory, NUMBER)}, {USE(settled, FLAG)}, {USE(exempt, FLAG)});

#define USAGE(member) FIELD(#member, NUMBER, struct step_usage, member), .omit_default = true, AT_LEAST(0)
static const struct schema usage_schema = SCHEMA(struct step_usage,
    {USAGE(cores), .limit = INT32_MAX}, {USAGE(elapsed)}, {USAGE(cpu)}, {USAGE(peak_memory)});

static const struct schema faults_schema = SCHEMA(struct findings,
    {FIELD("findings", FINDINGS, struct findings, at)});

/* No field has a limit: the size of a request bounds a report, and a stored one is read whole. */
#define REPORT(key, kind, member) FIELD(key, kind, struct step_report, member)
#define NUMBER(member) REPORT(#member, NUMBER, member), .omit_default = true
const struct schema step_report_schema = SCHEMA(struct step_report,
    {REPORT(NULL, STEP, step)},
    {REPORT("launch", ENUM, launch), ENUM_NAMES(launch_names), .default_value = LAUNCH_UNCHECKED},
    {NUMBER(ended)}, {NUMBER(libraries)}, {NUMBER(mpi)}, {NUMBER(proxy)},
    {REPORT("guest", NUMBER, external), .omit_default = true},
    {NUMBER(memory_available), .default_value = -1}, {NUMBER(overcommit), .default_value = -1},
    {NUMBER(alive_at)}, {NUMBER(holding)}, {NUMBER(resumed)}, {NUMBER(surveyed)}, {NUMBER(tracked)},
    {NUMBER(lost_world)}, {NUMBER(lost_among)}, {NUMBER(lost_spread)}, {NUMBER(unwatched)},
    {NUMBER(script_held)},
    {NUMBER(mpirun)},
    {REPORT("tasks", LIST, tasks), .schema = &task_schema},
    {REPORT("lost", LIST, lost), .schema = &task_schema, .omit_default = true},
    {REPORT("usage", STRUCT, usage), .schema = &usage_schema, .omit_default = true},
    {REPORT("gpu_use", STRUCT, gpus), .schema = &gpu_use_schema, .omit_default = true},
    {REPORT("torchrun", STRUCT, torchrun), .schema = &torchrun_schema, .omit_default = true},
    {REPORT("peer_wait", STRUCT, peer_wait), .schema = &peer_wait_schema, .omit_default = true},
    {REPORT("timing", STRUCT, timing), .schema = &step_timing_schema, .omit_default = true},
    {REPORT("slow_causes", LIST, slow_causes), .schema = &slow_cause_schema, .omit_default = true},
    {REPORT("findings", FINDINGS, findings)},
    {REPORT("told", NAMES, shown)},
    {REPORT("builds", NAMES, builds)},
    {REPORT("seats", JSON, placement), .json_type = json_type_array, .omit_default = true},
    {REPORT("faults", STRUCT, faults), .schema = &faults_schema, .omit_default = true});
/* clang-format on */

struct label python_exception_place(const struct python_exception *exception)
{
    struct label place;
    char name[sizeof place.text - 22];
    text_set(name, text_basename(text_or(exception->file, "?")));
    snprintf(place.text, sizeof place.text, "%s:%" PRId64, name, exception->line);
    return place;
}

bool torchrun_has_failed_rank(const struct torchrun *torchrun)
{
    array_each (rank, &torchrun->ranks)
        if (rank->status || rank->status_unknown || rank->exception.time)
            return true;
    return false;
}

struct label step_report_world(const struct step_report *report)
{
    struct label world;
    snprintf(world.text, sizeof world.text, "step-%s", step_id_name(report->step.id).text);
    return world;
}

void step_report_from_json(struct step_report *report, json_object *object)
{
    codec_decode(&step_report_schema, report, object, NULL);
}

void step_report_free(struct step_report *report)
{
    codec_free(&step_report_schema, report);
}

void step_reports_free(struct step_reports *reports)
{
    if (!reports->borrowed) {
        array_each (report, reports)
            step_report_free(report);
        free(reports->at);
    }
    *reports = (struct step_reports){0};
}

const char *step_reports_nodelist(const struct step_reports *reports)
{
    array_each (report, reports)
        if (report->step.nodelist)
            return report->step.nodelist;
    return NULL;
}

void step_report_ranks(const struct step_report *report, struct ranges *ranks)
{
    array_each (task, &report->tasks)
        ranges_add(ranks, (uint32_t)task->rank, (uint32_t)task->rank);
}

bool step_report_has_failed_task(const struct step_report *report)
{
    array_each (task, &report->tasks)
        if (task->status)
            return true;
    return false;
}

json_object *step_report_placement(const struct step_report *report)
{
    if (report->placement)
        return json_object_get(report->placement);
    json_object *placement = xalloc(json_object_new_array());
    array_each (task, &report->tasks) {
        if (!step_has_ranks(&report->step) || report->proxy || !task->cpus)
            continue;
        json_object *item = json_append_object(placement);
        json_set_number(item, "rank", task->rank);
        json_set_text(item, "cpus", task->cpus);
    }
    return placement;
}

int64_t step_reports_ended(const struct step_reports *reports)
{
    int64_t latest = 0;
    array_each (report, reports)
        latest = max64(latest, report->ended);
    return latest;
}

bool step_report_can_show(const struct step_report *report)
{
    array_each (task, &report->tasks)
        if (!task->ended && !report->ended)
            return true;
    return report->holding && !report->ended;
}

struct label message_scope(const struct step *step, enum severity severity)
{
    struct label scope;
    if (step->array_job)
        snprintf(scope.text, sizeof scope.text, "array %" PRId64 " of %" PRId64 " #%" PRId64,
                 step->array_job, step->uid, step->submitted);
    else if (severity == SEVERITY_FAIL)
        snprintf(scope.text, sizeof scope.text,
                 "step %" PRId64 ".%" PRId64 ".%" PRId64 " of %" PRId64 " #%" PRId64,
                 step_job(step), step->restart, step->id, step->uid, step->generation);
    else
        snprintf(scope.text, sizeof scope.text,
                 "job %" PRId64 ".%" PRId64 " of %" PRId64 " #%" PRId64, step_job(step),
                 step->restart, step->uid, step->generation);
    return scope;
}
