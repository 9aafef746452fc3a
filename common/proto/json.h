/* Short forms of json-c's calls, and Rollcall's own types as JSON.
 *
 * Getters give a default for a member that is absent or of another type, and no number beyond
 * MAX_NUMBER. Setters take over the value, do nothing to a NULL object, and abort when out of
 * memory (see base/alloc.h). Messages between programs use the tables of codec.h instead.
 */
#pragma once

#include <json-c/json.h>

#include "base/hostlist.h"
#include "ipc/step.h"

#define auto_json CLEANUP(json_drop)

/* Releases a reference, and sets the pointer to NULL. */
static inline void json_drop(json_object **value)
{
    json_object_put(*value);
    *value = NULL;
}

/* The one object that is all of `text`, or NULL. */
json_object *json_parse(const char *text, size_t length);

/* The value as text, valid until the value is changed or dropped. */
const char *json_write(json_object *value);

/* A member, if it is of this type; otherwise NULL. */
json_object *json_member(json_object *object, const char *name, json_type type);

/* A string member, or NULL. */
const char *json_text(json_object *object, const char *name);

/* An integer member, or `otherwise`. */
int64_t json_number(json_object *object, const char *name, int64_t otherwise);

/* A boolean member, or false. */
bool json_flag(json_object *object, const char *name);

/* The length of an array, or 0 for anything else. */
size_t json_length(json_object *array);

/* The text of an item of an array, or "" if it is something else. */
const char *json_item_text(json_object *item);

/* Appends the texts of a list. */
void json_names(json_object *object, const char *name, struct names *names);

/* An array member, or NULL. */
static inline json_object *json_list(json_object *object, const char *name)
{
    return json_member(object, name, json_type_array);
}

/* Loops over the items of an array that are not null. */
#define json_each(item, array)                                                                     \
    for (size_t item##_at = 0, item##_count = json_length(array); item##_at < item##_count;        \
         item##_at++)                                                                              \
        for (json_object * (item) = json_object_array_get_idx(array, item##_at); (item);           \
             (item) = NULL)

/* A string, made valid UTF-8; or NULL, which is JSON's null, for NULL. */
json_object *json_new_text(const char *text);

/* Sets a member, and returns the value, which the object now owns. */
json_object *json_set(json_object *object, const char *name, json_object *value);

/* Appends an item, and returns it. The array now owns it. */
json_object *json_append(json_object *array, json_object *value);

/* Sets a string member, or null for NULL. */
void json_set_text(json_object *object, const char *name, const char *text);

/* Sets an integer member. */
void json_set_number(json_object *object, const char *name, int64_t number);

/* Sets a boolean member. */
void json_set_flag(json_object *object, const char *name, bool flag);

/* Sets a member to a list of strings. */
void json_set_names(json_object *object, const char *name, const struct names *names);

/* Sets a member to an empty array, and returns that. */
json_object *json_set_list(json_object *object, const char *name);

/* Appends an empty object, and returns it. */
json_object *json_append_object(json_object *array);

/* A new object that holds the finding. */
json_object *finding_to_json(const struct finding *finding);

/* Appends the finding in an object, and returns it; or NULL if the object is not one. */
struct finding *finding_from_json(json_object *object, struct findings *findings);

/* Sets the member "findings". */
void json_set_findings(json_object *object, const struct findings *findings);

/* Appends the findings in the member "findings". */
void json_findings(json_object *object, struct findings *findings);

/* Sets a member for each of step_fields. */
void step_to_json(const struct step *step, json_object *object);

/* Reads each of step_fields. */
void step_from_json(struct step *step, json_object *object);
