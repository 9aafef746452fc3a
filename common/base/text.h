/* String helpers: comparison, sanitizing for display, and numbers with units. */
#pragma once

#include <stdarg.h>

#include "base/base.h"

/* A short text returned by value: printf("%s", text_size(bytes).text). */
struct label {
    char text[72];
};

/* Whether two strings are equal. NULL equals only NULL. */
bool text_equal(const char *a, const char *b);

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);

/* The last component of a path. */
const char *text_basename(const char *path);

/* `text`, or `otherwise` if it is NULL or empty. */
static inline const char *text_or(const char *text, const char *otherwise)
{
    return text && *text ? text : otherwise;
}

/* `one` if the count is 1, else `many`. */
static inline const char *text_plural(uint64_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}

/* A newly allocated formatted string. NULL when out of memory. */
PRINTF(1) char *text_format(const char *format, ...);

/* A copy of the text. NULL if `text` is NULL, or when out of memory. */
char *text_copy(const char *text);

/* A copy of at most `length` bytes of the text. NULL when out of memory. */
char *text_copy_prefix(const char *text, size_t length);

/* Frees *slot and puts a copy of `text` (which may be NULL) there. */
void text_replace(char **slot, const char *text);

/* Copies text so that it is one printable line of valid UTF-8: control characters, direction
 * overrides and stray bytes become \xNN. What does not fit ends in "...". Cleaning twice changes
 * nothing. */
void text_clean(char *out, size_t size, const char *text);
#define text_set(array, text) text_clean(array, sizeof(array), text)

/* Formats, and then sanitizes as text_clean does. */
void text_clean_formatted(char *out, size_t size, const char *format, va_list arguments);
#define text_set_formatted(array, format, arguments)                                               \
    text_clean_formatted(array, sizeof(array), format, arguments)

/* Whether `word` is in a list separated by commas or spaces. */
bool text_in_list(const char *list, const char *word);

/* The number of edits between two short words, ignoring case. Swapping two letters is one. */
size_t text_distance(const char *a, const char *b);

/* The position of `word` among `count` words, ignoring case, or -1. */
int text_choose(const char *word, const char *const *words, size_t count);

/* The initial value for text_hash. */
#define TEXT_HASH_START UINT64_C(0xcbf29ce484222325)

/* Adds bytes to an FNV-1a hash. */
uint64_t text_hash(uint64_t hash, const void *bytes, size_t length);

/* A size such as "96 MB". */
struct label text_size(int64_t bytes);

/* A duration such as "30 s". */
struct label text_duration(int64_t milliseconds);

/* A local time in ISO 8601. */
struct label text_time(int64_t unix_milliseconds);

/* These take the whole of `text` or return -EINVAL. None accepts a negative number. */
int text_parse_number(const char *text, int64_t *number);
int text_parse_size(const char *text, int64_t *bytes);            /* 450M, 1.5 GB, 2gib */
int text_parse_duration(const char *text, int64_t *milliseconds); /* 3s, 5 min, 1.5h, 250ms */
int text_parse_share(const char *text, int64_t *per_million);     /* 20%, 0.5 % */

#define WHOLE_SHARE 1000000

/* A share of `whole`, without overflow. */
static inline int64_t share_of(int64_t whole, int64_t per_million)
{
    return (int64_t)((__int128)whole * per_million / WHOLE_SHARE);
}
