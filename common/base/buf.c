#include "base/buf.h"

#include <stdio.h>

static bool reserve(struct buf *buf, size_t more)
{
    if (buf->failed)
        return false;
    if (buf->length + more < buf->room)
        return true;
    size_t room = buf->room ? buf->room : 128;
    while (room <= buf->length + more)
        room *= 2;
    char *data = alloc_checked(realloc(buf->data, room));
    if (!data) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    buf->room = room;
    return true;
}

void buf_add(struct buf *buf, const void *bytes, size_t length)
{
    if (!reserve(buf, length))
        return;
    if (length)
        memcpy(buf->data + buf->length, bytes, length);
    buf->length += length;
    buf->data[buf->length] = '\0';
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_vprintf(struct buf *buf, const char *format, va_list arguments)
{
    char *text;
    int length = vasprintf(&text, format, arguments);
    if (!alloc_checked(length < 0 ? NULL : text)) {
        buf->failed = true;
        return;
    }
    buf_add(buf, text, (size_t)length);
    free(text);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(buf, format, arguments);
    va_end(arguments);
}

void buf_separate(struct buf *buf, const char *separator)
{
    if (buf->length)
        buf_puts(buf, separator);
}

void buf_consume(struct buf *buf, size_t length)
{
    if (!buf->data || length > buf->length)
        return;
    buf->length -= length;
    memmove(buf->data, buf->data + length, buf->length + 1);
}

void buf_clear(struct buf *buf)
{
    buf_consume(buf, buf->length);
    buf->failed = false;
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    buf_add(buf, "", 0);
    char *text = NULL;
    if (!buf->failed) {
        text = buf->data;
        buf->data = NULL;
    }
    buf_free(buf);
    return text;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
