/* The profiler that a file such as /etc/nccl.conf names. In a header, since the tracker links
 * nothing of ours. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "ipc/nccl_page.h"

/* The site's file. */
#define NCCL_SITE_CONF "/etc/nccl.conf"
/* The longest line that NCCL reads. */
#define NCCL_CONF_LINE 4096

/* Finds the setting as NCCL does: in the first line that starts with it, with no spaces. If there
 * is none, it returns false and `value` is empty. */
static inline bool nccl_conf_profiler(const char *path, char value[NCCL_CONF_LINE])
{
    static const char key[] = NCCL_PLUGIN_VARIABLE "=";
    FILE *file = fopen(path, "re");
    bool found = false;
    while (file && !found && fgets(value, NCCL_CONF_LINE, file))
        found = strncmp(value, key, sizeof key - 1) == 0;
    if (file)
        fclose(file);
    if (found)
        memmove(value, value + sizeof key - 1, strlen(value) - (sizeof key - 1) + 1);
    value[found ? strcspn(value, "\r\n") : 0] = '\0';
    return found;
}
