#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

static void (*on_failure)(void);
static _Atomic unsigned failures; /* not thread-local: in a plugin, that storage is allocated */

void alloc_set_handler(void (*handler)(void))
{
    on_failure = handler;
}

void *alloc_checked(void *allocated)
{
    if (!allocated && on_failure)
        on_failure();
    if (!allocated)
        failures++;
    return allocated;
}

unsigned alloc_failures(void)
{
    return failures;
}

void *xalloc(void *allocated)
{
    if (!alloc_checked(allocated))
        abort();
    return allocated;
}

void *xcalloc(size_t count, size_t size)
{
    return xalloc(calloc(count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return xalloc(strdup(text));
}

void *array_grow(void *items_pointer, size_t *count, size_t item_size)
{
    char *items;
    memcpy(&items, items_pointer, sizeof items);
    if ((*count & (*count - 1)) == 0) {
        items = alloc_checked(reallocarray(items, *count ? *count * 2 : 1, item_size));
        if (!items)
            return NULL;
        memcpy(items_pointer, &items, sizeof items);
    }
    return memset(items + item_size * (*count)++, 0, item_size);
}
