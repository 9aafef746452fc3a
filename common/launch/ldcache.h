/* /etc/ld.so.cache, in which the loader looks up the system's libraries. */
#pragma once

#include "base/base.h"

/* The mapped file. */
struct ldcache {
    char *map;
    size_t map_size;
    const char *table; /* the part in the current format, to which its offsets refer */
    size_t size;
    uint32_t count;
};

/* False if there is none that can be read. Close it either way. */
bool ldcache_open(struct ldcache *cache);

/* Unmaps the file. */
void ldcache_close(struct ldcache *cache);

/* The path of this machine's library. NULL if there is none, or if the choice depends on the CPU.
 */
const char *ldcache_find(const struct ldcache *cache, const char *name);
