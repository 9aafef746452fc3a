#include "ipc/step.h"

#include <inttypes.h>
#include <stdio.h>

#define NUMBER(name) #name, offsetof(struct step, name), false
#define TEXT(name) #name, offsetof(struct step, name), true

const struct step_field step_fields[] = {
    {NUMBER(job)},        {NUMBER(restart)},     {NUMBER(id)},         {NUMBER(uid)},
    {NUMBER(array_job)},  {NUMBER(array_task)},  {NUMBER(node_index)}, {NUMBER(node_count)},
    {NUMBER(task_count)}, {NUMBER(local_tasks)}, {NUMBER(started)},    {NUMBER(strict)},
    {NUMBER(report)},     {NUMBER(leads)},       {TEXT(program)},      {TEXT(nodelist)},
    {TEXT(partition)},    {NUMBER(memory)},      {NUMBER(check_in)},   {NUMBER(het_job)},
    {NUMBER(unheard)},    {NUMBER(hang_cancel)}, {NUMBER(hang_off)},   {NUMBER(submitted)},
    {TEXT(gpus)},         {NUMBER(het_step)},    {NUMBER(multi_prog)}, {NUMBER(requeue)},
    {TEXT(job_name)},
};

const size_t step_field_count = COUNT(step_fields);

/* From STEP_INTERACTIVE on. */
static const char *const special_names[] = {"interactive", "batch", "extern"};

void step_write(const struct step *step, struct buf *fields)
{
    for (const struct step_field *field = step_fields; field < step_fields + step_field_count;
         field++) {
        if (field->is_text)
            fields_put(fields, field->name, *step_text(step, field));
        else
            fields_put_number(fields, field->name, *step_number(step, field));
    }
}

void step_read(struct step *step, const struct message *message)
{
    for (const struct step_field *field = step_fields; field < step_fields + step_field_count;
         field++) {
        if (!field->is_text) {
            *step_number(step, field) = message_number(message, field->name, 0);
            continue;
        }
        const char *value = message_text(message, field->name);
        size_t size = value ? (size_t)min64(4 * (int64_t)strlen(value) + 4, 256 * KB) : 0;
        char *clean = size ? alloc_checked(malloc(size)) : NULL;
        if (clean)
            text_clean(clean, size, value);
        free(*step_text(step, field));
        *step_text(step, field) = clean;
    }
}

void step_free(struct step *step)
{
    for (size_t i = 0; i < step_field_count; i++)
        if (step_fields[i].is_text)
            text_replace(step_text(step, &step_fields[i]), NULL);
}

struct label step_id_name(int64_t id)
{
    struct label label;
    if (id >= STEP_INTERACTIVE && id <= STEP_EXTERN)
        text_set(label.text, special_names[id - STEP_INTERACTIVE]);
    else
        snprintf(label.text, sizeof label.text, "%" PRId64, id);
    return label;
}

int step_id_parse(const char *name, int64_t *id)
{
    int special = text_choose(name, special_names, COUNT(special_names));
    if (special < 0)
        return text_parse_number(name, id);
    *id = STEP_INTERACTIVE + special;
    return 0;
}
