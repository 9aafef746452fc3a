#include "hub/http/replay_cache.h"

#include "base/map.h"
#include "client/slurm_credential.h"

struct entry {
    unsigned char id[16]; /* the start of the credential's secret */
    int64_t expires;
    UT_hash_handle hh;
};

/* In order of arrival. Root has its own table, so that users cannot evict its entries. */
static struct entry *of_root, *of_users;

bool replay_cache_add(const struct credential_result *decoded, int64_t now)
{
    struct entry **table = decoded->uid ? &of_users : &of_root, *entry, *next;
    HASH_FIND(hh, *table, decoded->secret, sizeof entry->id, entry);
    if (entry)
        return false;
    HASH_ITER (hh, *table, entry, next) {
        if (entry->expires > now && HASH_COUNT(*table) < REPLAY_CACHE_ENTRIES)
            break;
        HASH_DEL(*table, entry);
        free(entry);
    }
    entry = xcalloc(1, sizeof *entry);
    memcpy(entry->id, decoded->secret, sizeof entry->id);
    /* A credential from a clock that is ahead stays valid for up to twice its lifetime. */
    entry->expires = now + 2 * SLURM_CREDENTIAL_LIFETIME + SECOND;
    HASH_ADD(hh, *table, id, sizeof entry->id, entry);
    return true;
}
