/* Parses and prints the names of jobs and steps. */
#include "proto/job_name.h"

#include <stdio.h>

static int cut_number(char *text, char mark, int64_t *number)
{
    char *at = strchr(text, mark);
    if (!at)
        return 0;
    *at = '\0';
    return text_parse_number(at + 1, number) < 0 || *number > UINT32_MAX ? -EINVAL : 0;
}

int job_name_parse(struct job_name *name, const char *text)
{
    char copy[64];
    int64_t component = 0;
    *name = (struct job_name){0, -1, -1};
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return -EINVAL;
    char *step = strchr(copy, '.');
    if (step)
        *step++ = '\0';
    if (step && cut_number(step, '+', &component) < 0)
        return -EINVAL;
    if ((step && step_id_parse(step, &name->step) < 0) || cut_number(copy, '+', &component) < 0 ||
        cut_number(copy, '_', &name->task) < 0 || text_parse_number(copy, &name->job) < 0 ||
        name->job < 1 || name->job > UINT32_MAX)
        return -EINVAL;
    /* All the components of a heterogeneous job or step are kept under the first one's id. */
    return 0;
}

struct label job_name_text(const struct job_name *name)
{
    struct label text;
    char task[24] = "";
    if (name->task >= 0)
        snprintf(task, sizeof task, "_%lld", (long long)name->task);
    snprintf(text.text, sizeof text.text, "%lld%s%s%.20s", (long long)name->job, task,
             name->step < 0 ? "" : ".", name->step < 0 ? "" : step_id_name(name->step).text);
    return text;
}

struct label step_name(const struct step *step)
{
    return job_name_text(step->array_job
                             ? &(struct job_name){step->array_job, step->array_task, step->id}
                             : &(struct job_name){step_job(step), -1, step->id});
}
