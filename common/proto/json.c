/* Short forms of json-c's calls, and findings and steps as JSON. */
#include "proto/json.h"

json_object *json_parse(const char *text, size_t length)
{
    if (length > INT32_MAX)
        return NULL;
    json_tokener *tokener = xalloc(json_tokener_new_ex(MAX_JSON_DEPTH));
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object *value = json_tokener_parse_ex(tokener, text, (int)length);
    if (!json_object_is_type(value, json_type_object) ||
        json_tokener_get_parse_end(tokener) != length)
        json_drop(&value);
    json_tokener_free(tokener);
    return value;
}

const char *json_write(json_object *value)
{
    return xalloc((char *)json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE));
}

json_object *json_member(json_object *object, const char *name, json_type type)
{
    json_object *member = NULL;
    json_object_object_get_ex(object, name, &member);
    return json_object_is_type(member, type) ? member : NULL;
}

const char *json_text(json_object *object, const char *name)
{
    return json_object_get_string(json_member(object, name, json_type_string));
}

static int64_t number_of(json_object *value)
{
    return min64(max64(json_object_get_int64(value), -MAX_NUMBER), MAX_NUMBER);
}

int64_t json_number(json_object *object, const char *name, int64_t otherwise)
{
    json_object *member = json_member(object, name, json_type_int);
    return member ? number_of(member) : otherwise;
}

bool json_flag(json_object *object, const char *name)
{
    return json_object_get_boolean(json_member(object, name, json_type_boolean));
}

size_t json_length(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

const char *json_item_text(json_object *item)
{
    return json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
}

json_object *json_set(json_object *object, const char *name, json_object *value)
{
    if (!object)
        json_drop(&value);
    else if (json_object_object_add(object, name, value) < 0)
        xalloc(NULL);
    return value;
}

json_object *json_append(json_object *array, json_object *value)
{
    if (!array)
        json_drop(&value);
    else if (value && json_object_array_add(array, value) < 0)
        xalloc(NULL);
    return value;
}

json_object *json_new_text(const char *text)
{
    if (!text)
        return NULL;
    const char *at = text;
    while (*at && !(*at & 0x80))
        at++;
    if (!*at)
        return xalloc(json_object_new_string(text));
    /* One invalid byte would make a whole message unreadable. */
    size_t size = 4 * strlen(text) + 4, used = 0;
    auto_free char *lines = xstrdup(text), *clean = xcalloc(size, 1);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        text_clean(clean + used, size - used, line);
        used += strlen(clean + used);
        clean[used++] = rest ? '\n' : '\0';
    }
    return xalloc(json_object_new_string(clean));
}

void json_set_text(json_object *object, const char *name, const char *text)
{
    json_set(object, name, json_new_text(text));
}

void json_set_number(json_object *object, const char *name, int64_t number)
{
    json_set(object, name, xalloc(json_object_new_int64(number)));
}

void json_set_flag(json_object *object, const char *name, bool flag)
{
    json_set(object, name, xalloc(json_object_new_boolean(flag)));
}

json_object *json_set_list(json_object *object, const char *name)
{
    return json_set(object, name, xalloc(json_object_new_array()));
}

json_object *json_append_object(json_object *array)
{
    return json_append(array, xalloc(json_object_new_object()));
}

json_object *finding_to_json(const struct finding *finding)
{
    json_object *object = xalloc(json_object_new_object());
    json_set_text(object, "code", finding->code);
    json_set_text(object, "severity", severity_names[finding->severity]);
    json_set_text(object, "blame", blame_names[finding->blame]);
    json_set_text(object, "summary", finding->summary);
    json_set_text(object, "advice", text_or(finding->advice, ""));
    json_set_text(object, "nodes", text_or(finding->nodes, ""));
    json_set_text(object, "ranks", text_or(finding->ranks, ""));
    if (finding->subject)
        json_set_text(object, "subject", finding->subject);
    json_object *all = json_set(object, "evidence", xalloc(json_object_new_object()));
    array_each (evidence, &finding->evidence) {
        if (evidence->text)
            json_set_text(all, evidence->name, evidence->text);
        else
            json_set_number(all, evidence->name, evidence->number);
    }
    return object;
}

void json_set_findings(json_object *object, const struct findings *findings)
{
    json_object *list = json_set_list(object, "findings");
    array_each (finding, findings)
        json_append(list, finding_to_json(finding));
}

struct finding *finding_from_json(json_object *object, struct findings *findings)
{
    const char *code = json_text(object, "code"), *summary = json_text(object, "summary");
    int severity =
        text_choose(json_text(object, "severity"), severity_names, COUNT(severity_names));
    int blame = text_choose(json_text(object, "blame"), blame_names, COUNT(blame_names));
    if (!code || !summary || severity < 0)
        return NULL;
    struct finding *finding =
        findings_add(findings, code, severity, blame < 0 ? BLAME_UNKNOWN : blame, "%s", summary);
    finding_set_subject(finding, json_text(object, "subject"));
    finding_advise_lines(finding, json_text(object, "advice"));
    finding_set_nodes(finding, text_or(json_text(object, "nodes"), NULL));
    auto_ranges struct ranges ranks = {0};
    ranges_parse(&ranks, json_text(object, "ranks"));
    finding_set_ranks(finding, &ranks);

    json_object *evidence = json_member(object, "evidence", json_type_object);
    if (!evidence)
        return finding;
    json_object_object_foreach (evidence, name, value) {
        if (json_object_is_type(value, json_type_int))
            finding_set_number(finding, name, number_of(value));
        else
            finding_set_text(finding, name, json_object_get_string(value));
    }
    return finding;
}

void json_findings(json_object *object, struct findings *findings)
{
    json_object *list = json_list(object, "findings");
    json_each (item, list)
        finding_from_json(item, findings);
}

void step_to_json(const struct step *step, json_object *object)
{
    for (const struct step_field *field = step_fields; field < step_fields + step_field_count;
         field++) {
        /* Most options are off, and the hub parses a thousand of these a second. */
        if (!field->is_text &&
            (*step_number(step, field) || field->offset <= offsetof(struct step, uid)))
            json_set_number(object, field->name, *step_number(step, field));
        else if (field->is_text && *step_text(step, field))
            json_set_text(object, field->name, *step_text(step, field));
    }
}

void step_from_json(struct step *step, json_object *object)
{
    for (const struct step_field *field = step_fields; field < step_fields + step_field_count;
         field++) {
        if (field->is_text)
            text_replace(step_text(step, field), json_text(object, field->name));
        else
            *step_number(step, field) = json_number(object, field->name, 0);
    }
}

void json_set_names(json_object *object, const char *name, const struct names *names)
{
    json_object *list = json_set_list(object, name);
    array_each (text, names)
        json_append(list, json_new_text(*text));
}

void json_names(json_object *object, const char *name, struct names *names)
{
    json_object *list = json_list(object, name);
    json_each (item, list)
        names_add(names, json_item_text(item));
}
