/* Short forms for the field tables of the hub's replies, which docs/openapi.yaml describes.
 *
 * The hub fills a struct and encodes it. The command decodes it to print text, and prints the JSON
 * itself for --json, so that members it does not know are kept. A struct owns what it points to.
 */
#pragma once

#include "proto/codec.h"

/* Like FIELD, for a member whose key is its own name. */
#define MEMBER(type, kind, member) FIELD(#member, kind, struct type, member)

/* Declares the table TYPE_schema of struct TYPE, and defines TYPE_free(). */
#define DECLARE_TABLE(type)                                                                        \
    extern const struct schema type##_schema;                                                      \
    static inline void type##_free(struct type *value)                                             \
    {                                                                                              \
        codec_free(&type##_schema, value);                                                         \
    }

/* Defines a zeroed struct TYPE that is freed at the end of its scope. */
#define SCOPED(type, name) CLEANUP(type##_free) struct type name = {0}

/* The same, decoded from `object`. Members that it lacks have their defaults. */
#define DECODED(type, name, object)                                                                \
    SCOPED(type, name);                                                                            \
    codec_decode(&type##_schema, &(name), object, NULL)
