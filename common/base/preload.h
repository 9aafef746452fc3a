/* LD_PRELOAD's list. In a header, since the tracker links nothing of ours. */
#pragma once

#include <string.h>

/* Removes, in place, each entry whose file has this name. Accepts NULL. */
static inline void preload_remove(char *list, const char *file)
{
    size_t name = strlen(file);
    for (char *at = list; at && *at;) {
        size_t length = strcspn(at, ": ");
        char *next = at + length + (at[length] != '\0');
        if (length < name || memcmp(at + length - name, file, name) != 0 ||
            (length > name && at[length - name - 1] != '/'))
            at = next;
        else if (!at[length] && at > list)
            at[-1] = *at = '\0';
        else
            memmove(at, next, strlen(next) + 1);
    }
}
