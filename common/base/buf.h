/* A growable byte buffer, always followed by a NUL. Start it as {0}.
 *
 * A failed allocation sets `failed` and turns later writes into no-ops: check once, at the end.
 */
#pragma once

#include <stdarg.h>

#include "base/base.h"

struct buf {
    char *data;
    size_t length, room;
    bool failed;
};

#define auto_buf CLEANUP(buf_free)

/* Appends bytes. */
void buf_add(struct buf *buf, const void *bytes, size_t length);

/* Appends a string. */
void buf_puts(struct buf *buf, const char *text);

/* Appends formatted text. */
PRINTF(2) void buf_printf(struct buf *buf, const char *format, ...);

/* Like buf_printf, with a va_list. */
void buf_vprintf(struct buf *buf, const char *format, va_list arguments);

/* Writes `separator` unless the buffer is empty. */
void buf_separate(struct buf *buf, const char *separator);

/* Drops the first `length` bytes. */
void buf_consume(struct buf *buf, size_t length);

/* Empties the buffer and resets `failed`, keeping its memory. */
void buf_clear(struct buf *buf);

/* The content as a string. Never NULL. */
const char *buf_text(const struct buf *buf);

/* Hands the text to the caller and empties the buffer. NULL if an allocation failed. */
char *buf_take(struct buf *buf);

/* Frees the memory and leaves an empty buffer. */
void buf_free(struct buf *buf);
