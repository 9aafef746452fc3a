#include "hub/cluster/text_pool.h"

#include "base/map.h"

struct pooled_text {
    UT_hash_handle hh;
    size_t references;
    char text[];
};

static struct pooled_text *pool;

static const char *acquire(const char *text)
{
    struct pooled_text *entry;
    size_t length = strlen(text);
    HASH_FIND(hh, pool, text, length, entry);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry + length + 1);
        memcpy(entry->text, text, length + 1);
        HASH_ADD_KEYPTR(hh, pool, entry->text, length, entry);
    }
    entry->references++;
    return entry->text;
}

static void release(const char *text)
{
    struct pooled_text *entry;
    HASH_FIND_STR(pool, text, entry);
    if (!entry || --entry->references)
        return;
    HASH_DEL(pool, entry);
    free(entry);
}

void text_pool_replace(const char **slot, const char *text)
{
    const char *old = *slot;
    *slot = text ? acquire(text) : NULL;
    if (old)
        release(old);
}
