#include "job/part.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const launch_names[] = {"pending", "doubted", "unchecked", "clean", "failed"};

struct label part_world(const struct part *part)
{
    struct label world;
    snprintf(world.text, sizeof world.text, "step-%s", step_id_name(part->step.id).text);
    return world;
}

void part_to_json(const struct part *part, json_object *object)
{
    step_to_json(&part->step, object);
    json_set_text(object, "world", part_world(part).text);
    json_set_text(object, "launch", launch_names[part->launch]);
    json_set_number(object, "libraries", part->libraries);
    json_set_number(object, "ended", part->ended);
    json_object *tasks = json_set_list(object, "tasks");
    array_each (task, &part->tasks) {
        json_object *item = json_append_object(tasks);
        json_set_number(item, "rank", task->rank);
        json_set_text(item, "cpus", task->cpus);
        if (task->ended) {
            json_set_number(item, "status", task->status);
            json_set_number(item, "ended", task->ended);
        }
    }
    json_set_findings(object, &part->findings);
    json_object *told = json_set_list(object, "told");
    array_each (code, &part->told)
        json_append(told, json_object_new_string(*code));
}

void part_from_json(struct part *part, json_object *object)
{
    step_from_json(&part->step, object);
    int launch = text_choose(json_text(object, "launch"), launch_names, COUNT(launch_names));
    part->launch = launch < 0 ? LAUNCH_UNCHECKED : launch;
    part->libraries = json_number(object, "libraries", 0);
    part->ended = json_number(object, "ended", 0);
    json_object *tasks = json_list(object, "tasks"), *told = json_list(object, "told");
    json_each (item, tasks) {
        struct task *task = array_push(&part->tasks);
        if (!task)
            continue;
        task->rank = json_number(item, "rank", 0);
        task->status = json_number(item, "status", 0);
        task->ended = json_number(item, "ended", 0);
        text_replace(&task->cpus, json_text(item, "cpus"));
    }
    json_findings(object, &part->findings);
    json_each (code, told)
        names_add(&part->told, json_item_text(code));
}

void part_free(struct part *part)
{
    step_free(&part->step);
    array_each (task, &part->tasks)
        free(task->cpus);
    free(part->tasks.at);
    findings_free(&part->findings);
    names_free(&part->told);
    *part = (struct part){0};
}

void parts_free(struct parts *parts)
{
    array_each (part, parts)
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

bool part_can_speak(const struct part *part)
{
    array_each (task, &part->tasks)
        if (!task->ended && !part->ended)
            return true;
    return false;
}

struct label told_scope(const struct step *step, enum severity severity)
{
    struct label scope;
    if (step->array_job)
        snprintf(scope.text, sizeof scope.text, "array %" PRId64 " of %" PRId64, step->array_job,
                 step->uid);
    else if (severity == SEVERITY_FAIL)
        snprintf(scope.text, sizeof scope.text, "step %" PRId64 ".%" PRId64 ".%" PRId64, step->job,
                 step->restart, step->id);
    else
        snprintf(scope.text, sizeof scope.text, "job %" PRId64 ".%" PRId64, step->job,
                 step->restart);
    return scope;
}
