/* Short forms of json-c's calls, and Rollcall's own types as JSON.
 *
 * Getters give a default for a member that is absent or of another type, so a message from another
 * release is read as far as it is understood; and no number beyond MAX_NUMBER. Setters take over
 * the value, and accept NULL objects.
 */
#pragma once

#include <json-c/json.h>

#include "base/hostlist.h"
#include "ipc/step.h"

#define auto_json CLEANUP(json_drop)

static inline void json_drop(json_object **value)
{
    json_object_put(*value);
    *value = NULL;
}

/* The one object that is all of `text`, or NULL. */
json_object *json_parse(const char *text, size_t length);

/* Valid until the value is changed or dropped. */
const char *json_write(json_object *value);

json_object *json_member(json_object *object, const char *name, json_type type);
const char *json_text(json_object *object, const char *name); /* NULL if absent */
int64_t json_number(json_object *object, const char *name, int64_t otherwise);
bool json_flag(json_object *object, const char *name);
size_t json_length(json_object *array);

/* The text of an item of an array, or "" if it is something else. */
const char *json_item_text(json_object *item);

/* Appends the texts of a list. */
void json_names(json_object *object, const char *name, struct names *names);

static inline json_object *json_list(json_object *object, const char *name)
{
    return json_member(object, name, json_type_array);
}

#define json_each(item, array)                                                                     \
    for (size_t item##_at = 0, item##_count = json_length(array); item##_at < item##_count;        \
         item##_at++)                                                                              \
        for (json_object * (item) = json_object_array_get_idx(array, item##_at); (item);           \
             (item) = NULL)

/* These return the value, now owned by the object or array. */
json_object *json_set(json_object *object, const char *name, json_object *value);
json_object *json_append(json_object *array, json_object *value);

void json_set_text(json_object *object, const char *name, const char *text); /* NULL is null */
void json_set_number(json_object *object, const char *name, int64_t number);
void json_set_flag(json_object *object, const char *name, bool flag);
void json_set_hostlist(json_object *object, const char *name, struct names *nodes);
void json_set_names(json_object *object, const char *name, const struct names *names);
json_object *json_set_list(json_object *object, const char *name);
json_object *json_append_object(json_object *array);

json_object *finding_to_json(const struct finding *finding);

/* Sets the member "findings". */
void json_set_findings(json_object *object, const struct findings *findings);
struct finding *finding_from_json(json_object *object, struct findings *findings);

/* Appends those in the member "findings". */
void json_findings(json_object *object, struct findings *findings);

void step_to_json(const struct step *step, json_object *object);
void step_from_json(struct step *step, json_object *object);
