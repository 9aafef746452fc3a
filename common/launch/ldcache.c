#include "launch/ldcache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"

#define MAGIC "glibc-ld.so.cache1.1"
#define HEADER_BYTES 48

#if defined(__x86_64__)
#define OWN_KIND 0x0303
#else
#define OWN_KIND 0x0a03
#endif

struct entry {
    uint32_t kind, name, path, unused;
    uint64_t capabilities;
};

/* ldconfig replaces the file and never rewrites it, so it is safe to map. */
bool ldcache_open(struct ldcache *cache)
{
    struct stat file;
    auto_close int fd = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC);
    *cache = (struct ldcache){0};
    if (fd < 0 || fstat(fd, &file) < 0)
        return false;
    char *map = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (map == MAP_FAILED)
        return false;
    cache->map = map;
    cache->map_size = (size_t)file.st_size;
    cache->table = memmem(map, cache->map_size, MAGIC, strlen(MAGIC));
    cache->size = cache->table ? cache->map_size - (size_t)(cache->table - map) : 0;
    if (cache->size < HEADER_BYTES)
        return false;
    memcpy(&cache->count, cache->table + strlen(MAGIC), sizeof cache->count);
    return cache->count <= (cache->size - HEADER_BYTES) / sizeof(struct entry);
}

void ldcache_close(struct ldcache *cache)
{
    if (cache->map)
        munmap(cache->map, cache->map_size);
    *cache = (struct ldcache){0};
}

const char *ldcache_find(const struct ldcache *cache, const char *name)
{
    const char *path = NULL;
    /* Nearly all names start with "lib". The next letter rules out most without a call. */
    size_t distinct = text_after(name, "lib") ? strlen("lib") : 0;
    for (uint32_t i = 0; i < cache->count; i++) {
        struct entry entry;
        memcpy(&entry, cache->table + HEADER_BYTES + i * sizeof entry, sizeof entry);
        if (entry.name >= cache->size || entry.path >= cache->size)
            return NULL;
        if (entry.kind != OWN_KIND || entry.name + distinct >= cache->size ||
            cache->table[entry.name + distinct] != name[distinct] ||
            strncmp(cache->table + entry.name, name, cache->size - entry.name) != 0)
            continue;
        if (entry.capabilities || !memchr(cache->table + entry.path, 0, cache->size - entry.path))
            return NULL;
        path = path ? path : cache->table + entry.path;
    }
    return path;
}
