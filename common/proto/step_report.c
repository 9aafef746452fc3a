#include "proto/step_report.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const launch_names[] = {"pending", "doubted", "unchecked", "clean", "failed"};

#define NUMBER(name) #name, offsetof(struct step_report, name)

static const struct {
    const char *name;
    size_t offset;
    int64_t standard; /* left out of the JSON */
} numbers[] = {
    {NUMBER(ended)},          {NUMBER(libraries)},  {NUMBER(mpi)},
    {NUMBER(proxy)},          {NUMBER(guest)},      {NUMBER(memory_available), -1},
    {NUMBER(overcommit), -1}, {NUMBER(alive_at)},   {NUMBER(holding)},
    {NUMBER(resumed)},        {NUMBER(surveyed)},   {NUMBER(tracked)},
    {NUMBER(lost_world)},     {NUMBER(lost_among)}, {NUMBER(lost_spread)},
    {NUMBER(unwatched)},
};

struct label step_report_world(const struct step_report *report)
{
    struct label world;
    snprintf(world.text, sizeof world.text, "step-%s", step_id_name(report->step.id).text);
    return world;
}

static void tasks_to_json(const struct tasks *tasks, json_object *list)
{
    array_each (task, tasks) {
        json_object *item = json_append_object(list);
        json_set_number(item, "rank", task->rank);
        json_set_text(item, "cpus", task->cpus);
        if (task->ended) {
            json_set_number(item, "status", task->status);
            json_set_number(item, "ended", task->ended);
        }
    }
}

static void tasks_from_json(struct tasks *tasks, json_object *list)
{
    json_each (item, list) {
        struct task *task = array_push(tasks);
        if (!task)
            continue;
        task->rank = json_number(item, "rank", 0);
        task->status = json_number(item, "status", 0);
        task->ended = json_number(item, "ended", 0);
        text_replace(&task->cpus, json_text(item, "cpus"));
    }
}

void step_report_to_json(const struct step_report *report, json_object *object)
{
    step_to_json(&report->step, object);
    json_set_text(object, "world", step_report_world(report).text);
    json_set_text(object, "launch", launch_names[report->launch]);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        int64_t value = *(const int64_t *)((const char *)report + numbers[i].offset);
        if (value != numbers[i].standard)
            json_set_number(object, numbers[i].name, value);
    }
    tasks_to_json(&report->tasks, json_set_list(object, "tasks"));
    if (report->lost.count)
        tasks_to_json(&report->lost, json_set_list(object, "lost"));
    json_set_findings(object, &report->findings);
    json_set_names(object, "told", &report->told);
    json_set_names(object, "builds", &report->builds);
    if (report->seats)
        json_set(object, "seats", json_object_get(report->seats));
    if (report->faults.count)
        json_set_findings(json_set(object, "faults", json_object_new_object()), &report->faults);
}

void step_report_from_json(struct step_report *report, json_object *object)
{
    step_from_json(&report->step, object);
    int launch = text_choose(json_text(object, "launch"), launch_names, COUNT(launch_names));
    report->launch = launch < 0 ? LAUNCH_UNCHECKED : launch;
    for (size_t i = 0; i < COUNT(numbers); i++)
        *(int64_t *)((char *)report + numbers[i].offset) =
            json_number(object, numbers[i].name, numbers[i].standard);
    tasks_from_json(&report->tasks, json_list(object, "tasks"));
    tasks_from_json(&report->lost, json_list(object, "lost"));
    json_findings(object, &report->findings);
    json_findings(json_member(object, "faults", json_type_object), &report->faults);
    report->seats = json_object_get(json_list(object, "seats"));
    json_names(object, "told", &report->told);
    json_names(object, "builds", &report->builds);
}

void step_report_free(struct step_report *report)
{
    step_free(&report->step);
    array_each (task, &report->tasks)
        free(task->cpus);
    free(report->tasks.at);
    array_each (task, &report->lost)
        free(task->cpus);
    free(report->lost.at);
    findings_free(&report->findings);
    findings_free(&report->faults);
    json_drop(&report->seats);
    names_free(&report->told);
    names_free(&report->builds);
    *report = (struct step_report){0};
}

void step_reports_free(struct step_reports *reports)
{
    array_each (report, reports)
        if (!reports->lent)
            step_report_free(report);
    free(reports->at);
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
    if (report->seats)
        return json_object_get(report->seats);
    json_object *seats = json_object_new_array();
    array_each (task, &report->tasks) {
        json_object *seat = step_has_ranks(&report->step) && !report->proxy && task->cpus
                                ? json_append_object(seats)
                                : NULL;
        json_set_number(seat, "rank", task->rank);
        json_set_text(seat, "cpus", task->cpus);
    }
    return seats;
}

int64_t step_reports_ended(const struct step_reports *reports)
{
    int64_t latest = 0;
    array_each (report, reports)
        latest = max64(latest, report->ended);
    return latest;
}

bool step_report_can_speak(const struct step_report *report)
{
    array_each (task, &report->tasks)
        if (!task->ended && !report->ended)
            return true;
    return report->holding && !report->ended;
}

struct label told_scope(const struct step *step, enum severity severity)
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
