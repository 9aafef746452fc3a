/* Converts between structs and JSON objects, as a table of fields describes them.
 *
 * Sender and receiver use the same table, and so the same limits. So that releases can differ,
 * decoding passes over unknown members, gives an optional field its default if the member is absent
 * or of another type, and cuts it to its limit. Only a required field can make decoding fail.
 */
#pragma once

#include "proto/json.h"

/* The type of a struct's member, and its form in JSON. */
enum field_type {
    FIELD_NUMBER,   /* int64_t, int or an enum; an integer */
    FIELD_FLAG,     /* bool; true or false */
    FIELD_ENUM,     /* an enum; one of `names`. An unknown name gives the default. */
    FIELD_TEXT,     /* char *, owned; a string, or null for NULL */
    FIELD_CHARS,    /* char[N]; a string, cleaned as by text_set */
    FIELD_RANGES,   /* struct ranges; a string such as "0-3,8" */
    FIELD_NAMES,    /* struct names; a list of strings */
    FIELD_FINDINGS, /* struct findings; a list of findings */
    FIELD_STRUCT,   /* a struct; an object. With no name, its members go in the enclosing object. */
    FIELD_STEP,     /* struct step, with no name; the members that step_fields lists */
    FIELD_LIST,     /* an array ({at, count}) of structs; a list of objects */
    FIELD_MAP,      /* an array of structs with two fields, a key and a value; an object */
    FIELD_JSON,     /* json_object *, owned; a value of `json_type` that another module reads */
    FIELD_SOURCE,   /* json_object *, with no name; the object that was decoded. Never encoded. */
    FIELD_PRESENT,  /* bool; whether the member that an earlier field names is there */
};

/* One member of a struct. Write it as {FIELD(...), .option = value, ...}. */
struct field {
    const char *name;
    enum field_type type;
    size_t offset, size;
    /* Decoding fails if it is absent or outside its limits, or if an item of a list fails. */
    bool required;
    bool omit_default;     /* it is not encoded while it has its default, or is empty */
    bool has_minimum;      /* of a number: it is at least `minimum` */
    int64_t default_value; /* of a number or an enum */
    int64_t minimum;       /* of a number with `has_minimum`, or of the length of a text */
    int64_t limit;         /* the highest number, or the most bytes or items; 0 for none */
    /* If not 0, the field exists only in these values of the table's first field: see VARIANT. */
    uint32_t variants;
    const struct schema *schema; /* of a struct, or of the items of a list or a map */
    const char *const *names;    /* of an enum: see ENUM_NAMES */
    size_t name_count;
    json_type json_type;
};

/* The table of one struct. */
struct schema {
    size_t size;
    const struct field *at;
    size_t count;
};

/* The first four members of a field: FIELD("key", TEXT, struct heartbeat, version). */
#define FIELD(key, kind, owner, member)                                                            \
    .name = (key), .type = FIELD_##kind, .offset = offsetof(owner, member),                        \
    .size = sizeof(__typeof__(((owner *)0)->member))

/* Options of a field. */
#define ENUM_NAMES(array) .names = (array), .name_count = COUNT(array)
#define AT_LEAST(least) .has_minimum = true, .minimum = (least)
#define VARIANT(value) (1U << (value))

/* The initializer of a struct schema, from its fields. */
#define SCHEMA(owner, ...)                                                                         \
    {                                                                                              \
        sizeof(owner), (const struct field[]){__VA_ARGS__},                                        \
            sizeof((const struct field[]){__VA_ARGS__}) / sizeof(struct field)                     \
    }

/* Why decoding failed, such as `"events[1].stream" is missing`. */
struct codec_error {
    char path[96], text[160];
};

/* Returns a new object. `value` is only read, so it may borrow what it points to. */
json_object *codec_encode(const struct schema *schema, const void *value);

/* Adds the members to an existing object. */
void codec_encode_into(const struct schema *schema, const void *value, json_object *object);

/* Fills a zeroed struct from `object`, which may be NULL. Returns 0, or -EINVAL with the first
 * fault in `error` (which may be NULL). Either way every field is set, and the caller frees it. */
int codec_decode(const struct schema *schema, void *value, json_object *object,
                 struct codec_error *error);

/* Returns the JSON text, which the caller frees. */
char *codec_print(const struct schema *schema, const void *value);

/* Like codec_decode, from JSON text. It also fails if the text is not an object. */
int codec_parse(const struct schema *schema, void *value, const struct buf *text,
                struct codec_error *error);

/* Makes a zeroed struct a deep copy of the encoded fields of another. */
void codec_copy(const struct schema *schema, void *to, const void *from);

/* Whether two structs have the same encoding. */
bool codec_equal(const struct schema *schema, const void *a, const void *b);

/* Frees what the fields own, and zeroes the struct. */
void codec_free(const struct schema *schema, void *value);
