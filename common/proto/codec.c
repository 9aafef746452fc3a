/* Encodes, decodes and frees a struct by its table of fields. */
#include "proto/codec.h"

#include <stdio.h>

/* The layout of every array: see array_push. */
struct __attribute__((may_alias)) array {
    char *at;
    size_t count;
};

static void *member_of(const struct field *field, const void *value)
{
    return (char *)value + field->offset;
}

static int64_t load_number(const struct field *field, const void *member)
{
    return field->size == sizeof(int64_t) ? *(const int64_t *)member : *(const int *)member;
}

static void store_number(const struct field *field, void *member, int64_t number)
{
    if (field->size == sizeof(int64_t))
        *(int64_t *)member = number;
    else
        *(int *)member = (int)number;
}

static int64_t clamp_number(const struct field *field, int64_t number)
{
    int64_t most = field->size == sizeof(int64_t) ? MAX_NUMBER : INT32_MAX;
    return min64(max64(number, field->has_minimum ? field->minimum : -most),
                 field->limit ? field->limit : most);
}

static size_t clamp_count(const struct field *field, size_t count)
{
    return field->limit && count > (size_t)field->limit ? (size_t)field->limit : count;
}

/* Returns a copy within the field's limit, cut between two characters. */
static char *clamp_text(const struct field *field, const char *text)
{
    size_t length = clamp_count(field, strlen(text));
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    return xalloc(strndup(text, length));
}

static bool is_in_variant(const struct schema *schema, const struct field *field, const void *value)
{
    const struct field *tag = schema->at;
    return !field->variants || field->variants & VARIANT(load_number(tag, member_of(tag, value)));
}

static bool has_default(const struct field *field, const void *member)
{
    switch (field->type) {
    case FIELD_NUMBER:
    case FIELD_ENUM:
        return load_number(field, member) == field->default_value;
    case FIELD_FLAG:
    case FIELD_PRESENT:
    case FIELD_CHARS:
        return !*(const char *)member;
    case FIELD_TEXT:
    case FIELD_JSON:
        return !*(void *const *)member;
    case FIELD_STRUCT:
        array_each (inner, field->schema)
            if (!has_default(inner, member_of(inner, member)))
                return false;
        return true;
    case FIELD_RANGES:
    case FIELD_NAMES:
    case FIELD_FINDINGS:
    case FIELD_LIST:
    case FIELD_MAP:
        return !((const struct array *)member)->count;
    default:
        return false;
    }
}

static json_object *encode_value(const struct field *field, const void *member);

static json_object *encode_items(const struct field *field, const struct array *array)
{
    const struct schema *schema = field->schema;
    json_object *items =
        xalloc(field->type == FIELD_MAP ? json_object_new_object() : json_object_new_array());
    for (size_t i = 0; i < clamp_count(field, array->count); i++) {
        if (field->type == FIELD_NAMES) {
            json_append(items, json_new_text(((char **)array->at)[i]));
        } else if (field->type == FIELD_FINDINGS) {
            json_append(items, finding_to_json((struct finding *)array->at + i));
        } else if (field->type == FIELD_LIST) {
            json_append(items, codec_encode(schema, array->at + i * schema->size));
        } else {
            const struct field *key = &schema->at[0], *value = &schema->at[1];
            const char *item = array->at + i * schema->size;
            json_set(items, *(char **)member_of(key, item),
                     encode_value(value, member_of(value, item)));
        }
    }
    return items;
}

static json_object *encode_value(const struct field *field, const void *member)
{
    auto_free char *text = NULL;
    switch (field->type) {
    case FIELD_NUMBER:
        return xalloc(json_object_new_int64(clamp_number(field, load_number(field, member))));
    case FIELD_FLAG:
        return xalloc(json_object_new_boolean(*(const bool *)member));
    case FIELD_ENUM:
        return json_new_text(field->names[load_number(field, member)]);
    case FIELD_TEXT:
        if (!field->limit)
            return json_new_text(*(char *const *)member);
        text = *(char *const *)member ? clamp_text(field, *(char *const *)member) : NULL;
        return json_new_text(text);
    case FIELD_CHARS:
        return json_new_text(member);
    case FIELD_RANGES:
        text = ranges_text(member);
        return json_new_text(text);
    case FIELD_STRUCT:
        return codec_encode(field->schema, member);
    case FIELD_JSON:
        return json_object_get(*(json_object *const *)member);
    default:
        return encode_items(field, member);
    }
}

/* A table's names are literals, so json-c need not copy them. */
static void add_member(json_object *object, const struct field *field, const void *member)
{
    if (object && json_object_object_add_ex(object, field->name, encode_value(field, member),
                                            JSON_C_OBJECT_KEY_IS_CONSTANT) < 0)
        xalloc(NULL);
}

void codec_encode_into(const struct schema *schema, const void *value, json_object *object)
{
    array_each (field, schema) {
        const void *member = member_of(field, value);
        if (!is_in_variant(schema, field, value) || field->type == FIELD_SOURCE ||
            (field->omit_default && has_default(field, member)))
            continue;
        if (field->type == FIELD_STEP)
            step_to_json(member, object);
        else if (!field->name)
            codec_encode_into(field->schema, member, object);
        else if (field->type != FIELD_PRESENT)
            add_member(object, field, member);
        else if (!*(const bool *)member)
            json_object_object_del(object, field->name);
    }
}

json_object *codec_encode(const struct schema *schema, const void *value)
{
    json_object *object = xalloc(json_object_new_object());
    codec_encode_into(schema, value, object);
    return object;
}

static json_type json_type_of(const struct field *field)
{
    static const json_type types[] = {
        [FIELD_NUMBER] = json_type_int,    [FIELD_FLAG] = json_type_boolean,
        [FIELD_ENUM] = json_type_string,   [FIELD_TEXT] = json_type_string,
        [FIELD_CHARS] = json_type_string,  [FIELD_RANGES] = json_type_string,
        [FIELD_NAMES] = json_type_array,   [FIELD_FINDINGS] = json_type_array,
        [FIELD_STRUCT] = json_type_object, [FIELD_STEP] = json_type_object,
        [FIELD_LIST] = json_type_array,    [FIELD_MAP] = json_type_object,
        [FIELD_SOURCE] = json_type_object, [FIELD_PRESENT] = json_type_null};
    return field->type == FIELD_JSON ? field->json_type : types[field->type];
}

/* Records a fault of a required field, and returns whether decoding fails. */
PRINTF(3)
static bool reject(const struct field *field, struct codec_error *error, const char *format, ...)
{
    if (!field->required)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    *error->path = '\0';
    return true;
}

/* Puts a member's name or an item's index before the path. */
static void prefix_path(struct codec_error *error, const char *prefix)
{
    char path[sizeof error->path];
    snprintf(path, sizeof path, "%s%s%s", prefix, *error->path && *error->path != '[' ? "." : "",
             error->path);
    memcpy(error->path, path, sizeof path);
}

/* The decode functions return true if they have failed. */
static bool decode_fields(const struct schema *schema, void *value, json_object *object,
                          struct codec_error *error);
static bool decode_value(const struct field *field, void *member, json_object *json,
                         struct codec_error *error);

static bool decode_list(const struct field *field, struct array *array, json_object *list,
                        struct codec_error *error)
{
    const struct schema *schema = field->schema;
    size_t count = clamp_count(field, json_length(list));
    if (count < json_length(list) && reject(field, error, "has more than %zu items", count))
        return true;
    for (size_t i = 0; i < count; i++) {
        json_object *json = json_object_array_get_idx(list, i);
        if (field->type == FIELD_FINDINGS) {
            finding_from_json(json, (struct findings *)array);
            continue;
        }
        if (field->type == FIELD_NAMES) {
            if (json)
                names_add((struct names *)array, json_item_text(json));
            continue;
        }
        void *item = xalloc(array_grow(&array->at, &array->count, schema->size));
        if (!decode_value(&(struct field){.type = FIELD_STRUCT, .required = true, .schema = schema},
                          item, json, error))
            continue;
        codec_free(schema, item);
        array->count--;
        if (field->required) {
            char index[24];
            snprintf(index, sizeof index, "[%zu]", i);
            prefix_path(error, index);
            return true;
        }
    }
    return false;
}

/* Members whose value is of another type are passed over. */
static void decode_map(const struct field *field, struct array *array, json_object *object)
{
    const struct field *key = &field->schema->at[0], *value = &field->schema->at[1];
    json_object_object_foreach (object, name, json) {
        if (!json_object_is_type(json, json_type_of(value)) ||
            clamp_count(field, array->count + 1) == array->count)
            continue;
        void *item = xalloc(array_grow(&array->at, &array->count, field->schema->size));
        *(char **)member_of(key, item) = xstrdup(name);
        decode_value(value, member_of(value, item), json, &(struct codec_error){0});
    }
}

static int64_t enum_value(const struct field *field, const char *name)
{
    for (size_t i = 0; i < field->name_count; i++)
        if (text_equal(field->names[i], name))
            return (int64_t)i;
    return field->default_value;
}

/* Decodes a JSON value of the field's type. */
static bool decode_typed(const struct field *field, void *member, json_object *json,
                         struct codec_error *error)
{
    const char *text = json_item_text(json);
    switch (field->type) {
    case FIELD_NUMBER:
        store_number(field, member, clamp_number(field, json_object_get_int64(json)));
        return load_number(field, member) != json_object_get_int64(json) &&
               reject(field, error, "is out of range");
    case FIELD_FLAG:
        *(bool *)member = json_object_get_boolean(json);
        return false;
    case FIELD_ENUM:
        store_number(field, member, enum_value(field, text));
        return false;
    case FIELD_TEXT:
        *(char **)member = clamp_text(field, text);
        if ((int64_t)strlen(text) < field->minimum)
            return reject(field, error, "is too short");
        return !text_equal(*(char **)member, text) &&
               reject(field, error, "is longer than %lld bytes", (long long)field->limit);
    case FIELD_CHARS:
        text_clean(member, field->size, text);
        return false;
    case FIELD_RANGES:
        return ranges_parse(member, text) < 0 && reject(field, error, "is not a list of numbers");
    case FIELD_STRUCT:
        return decode_fields(field->schema, member, json, error);
    case FIELD_STEP:
        step_from_json(member, json);
        return false;
    case FIELD_MAP:
        decode_map(field, member, json);
        return false;
    case FIELD_JSON:
    case FIELD_SOURCE:
        *(json_object **)member = json_object_get(json);
        return false;
    default:
        return decode_list(field, member, json, error);
    }
}

static bool decode_value(const struct field *field, void *member, json_object *json,
                         struct codec_error *error)
{
    if (field->type == FIELD_PRESENT) {
        *(bool *)member = json != NULL;
        return false;
    }
    if (json && json_object_is_type(json, json_type_of(field)))
        return decode_typed(field, member, json, error);
    if (field->type == FIELD_NUMBER || field->type == FIELD_ENUM)
        store_number(field, member, field->default_value);
    if (field->type == FIELD_STRUCT)
        decode_fields(field->schema, member, NULL, error);
    if (json)
        return reject(field, error, "is not a JSON %s", json_type_to_name(json_type_of(field)));
    return reject(field, error, "is missing");
}

static bool decode_fields(const struct schema *schema, void *value, json_object *object,
                          struct codec_error *error)
{
    struct codec_error later; /* only the first fault is reported */
    bool failed = false;
    array_each (field, schema) {
        json_object *json = object;
        if (!is_in_variant(schema, field, value))
            continue;
        if (field->name && !json_object_object_get_ex(object, field->name, &json))
            json = NULL;
        if (!decode_value(field, member_of(field, value), json, failed ? &later : error) || failed)
            continue;
        failed = true;
        if (field->name)
            prefix_path(error, field->name);
    }
    return failed;
}

int codec_decode(const struct schema *schema, void *value, json_object *object,
                 struct codec_error *error)
{
    struct codec_error fault;
    if (!decode_fields(schema, value, object, &fault))
        return 0;
    if (error) {
        text_set(error->path, fault.path);
        snprintf(error->text, sizeof error->text, "\"%s\" %s", fault.path, fault.text);
    }
    return -EINVAL;
}

char *codec_print(const struct schema *schema, const void *value)
{
    auto_json json_object *object = codec_encode(schema, value);
    return xstrdup(json_write(object));
}

int codec_parse(const struct schema *schema, void *value, const struct buf *text,
                struct codec_error *error)
{
    auto_json json_object *object = json_parse(buf_text(text), text->length);
    int result = codec_decode(schema, value, object, error);
    if (!object && error)
        *error = (struct codec_error){.text = "it is not a JSON object"};
    return object ? result : -EINVAL;
}

void codec_copy(const struct schema *schema, void *to, const void *from)
{
    auto_json json_object *object = codec_encode(schema, from);
    codec_decode(schema, to, object, NULL);
}

bool codec_equal(const struct schema *schema, const void *a, const void *b)
{
    auto_json json_object *first = codec_encode(schema, a), *second = codec_encode(schema, b);
    return json_object_equal(first, second);
}

static void free_member(const struct field *field, void *member)
{
    struct array *array = member;
    switch (field->type) {
    case FIELD_TEXT:
        text_replace(member, NULL);
        break;
    case FIELD_RANGES:
        ranges_free(member);
        break;
    case FIELD_NAMES:
        names_free(member);
        break;
    case FIELD_FINDINGS:
        findings_free(member);
        break;
    case FIELD_STRUCT:
        array_each (inner, field->schema)
            free_member(inner, member_of(inner, member));
        break;
    case FIELD_STEP:
        step_free(member);
        break;
    case FIELD_LIST:
    case FIELD_MAP:
        for (size_t i = 0; i < array->count; i++)
            codec_free(field->schema, array->at + i * field->schema->size);
        free(array->at);
        break;
    case FIELD_JSON:
    case FIELD_SOURCE:
        json_drop(member);
        break;
    default:
        break;
    }
}

void codec_free(const struct schema *schema, void *value)
{
    array_each (field, schema)
        free_member(field, member_of(field, value));
    memset(value, 0, schema->size);
}
