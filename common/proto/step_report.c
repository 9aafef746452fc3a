#include "proto/step_report.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const launch_names[] = {"pending", "doubted", "unchecked", "clean", "failed"};

#define NUMBER(name) #name, offsetof(struct part, name)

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

struct label part_world(const struct part *part)
{
    struct label world;
    snprintf(world.text, sizeof world.text, "step-%s", step_id_name(part->step.id).text);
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

void part_to_json(const struct part *part, json_object *object)
{
    step_to_json(&part->step, object);
    json_set_text(object, "world", part_world(part).text);
    json_set_text(object, "launch", launch_names[part->launch]);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        int64_t value = *(const int64_t *)((const char *)part + numbers[i].offset);
        if (value != numbers[i].standard)
            json_set_number(object, numbers[i].name, value);
    }
    tasks_to_json(&part->tasks, json_set_list(object, "tasks"));
    if (part->lost.count)
        tasks_to_json(&part->lost, json_set_list(object, "lost"));
    json_set_findings(object, &part->findings);
    json_set_names(object, "told", &part->told);
    json_set_names(object, "builds", &part->builds);
    if (part->seats)
        json_set(object, "seats", json_object_get(part->seats));
    if (part->faults.count)
        json_set_findings(json_set(object, "faults", json_object_new_object()), &part->faults);
}

void part_from_json(struct part *part, json_object *object)
{
    step_from_json(&part->step, object);
    int launch = text_choose(json_text(object, "launch"), launch_names, COUNT(launch_names));
    part->launch = launch < 0 ? LAUNCH_UNCHECKED : launch;
    for (size_t i = 0; i < COUNT(numbers); i++)
        *(int64_t *)((char *)part + numbers[i].offset) =
            json_number(object, numbers[i].name, numbers[i].standard);
    tasks_from_json(&part->tasks, json_list(object, "tasks"));
    tasks_from_json(&part->lost, json_list(object, "lost"));
    json_findings(object, &part->findings);
    json_findings(json_member(object, "faults", json_type_object), &part->faults);
    part->seats = json_object_get(json_list(object, "seats"));
    json_names(object, "told", &part->told);
    json_names(object, "builds", &part->builds);
}

void part_free(struct part *part)
{
    step_free(&part->step);
    array_each (task, &part->tasks)
        free(task->cpus);
    free(part->tasks.at);
    array_each (task, &part->lost)
        free(task->cpus);
    free(part->lost.at);
    findings_free(&part->findings);
    findings_free(&part->faults);
    json_drop(&part->seats);
    names_free(&part->told);
    names_free(&part->builds);
    *part = (struct part){0};
}

void parts_free(struct parts *parts)
{
    array_each (part, parts)
        if (!parts->lent)
            part_free(part);
    free(parts->at);
    *parts = (struct parts){0};
}

const char *parts_nodelist(const struct parts *parts)
{
    array_each (part, parts)
        if (part->step.nodelist)
            return part->step.nodelist;
    return NULL;
}

void part_ranks(const struct part *part, struct ranges *ranks)
{
    array_each (task, &part->tasks)
        ranges_add(ranks, (uint32_t)task->rank, (uint32_t)task->rank);
}

bool part_has_failed_task(const struct part *part)
{
    array_each (task, &part->tasks)
        if (task->status)
            return true;
    return false;
}

json_object *part_seats(const struct part *part)
{
    if (part->seats)
        return json_object_get(part->seats);
    json_object *seats = json_object_new_array();
    array_each (task, &part->tasks) {
        json_object *seat = step_has_ranks(&part->step) && !part->proxy && task->cpus
                                ? json_append_object(seats)
                                : NULL;
        json_set_number(seat, "rank", task->rank);
        json_set_text(seat, "cpus", task->cpus);
    }
    return seats;
}

int64_t parts_ended(const struct parts *parts)
{
    int64_t latest = 0;
    array_each (part, parts)
        latest = max64(latest, part->ended);
    return latest;
}

bool part_can_speak(const struct part *part)
{
    array_each (task, &part->tasks)
        if (!task->ended && !part->ended)
            return true;
    return part->holding && !part->ended;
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
