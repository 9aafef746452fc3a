#include "hub/http/rate_limit.h"

#include "base/map.h"

struct user_quota {
    uid_t uid;
    int64_t requests, bytes;
    int64_t repaid_at; /* when the CPU time that it has used is back within its share */
    UT_hash_handle hh;
};

static struct user_quota *quotas;
static int64_t expired_at;

static void expire_idle(int64_t now)
{
    struct user_quota *quota, *next;
    HASH_ITER (hh, quotas, quota, next) {
        if (quota->requests || quota->repaid_at > now)
            continue;
        HASH_DEL(quotas, quota); /* NOLINT(clang-analyzer-unix.Malloc): freed ones are unlinked */
        free(quota);
    }
}

bool rate_limit_enter(struct quota_use *use, uid_t uid, int64_t now)
{
    struct user_quota *quota;
    if (now - expired_at >= SECOND) {
        expire_idle(now);
        expired_at = now;
    }
    HASH_FIND(hh, quotas, &uid, sizeof uid, quota);
    if (!quota) {
        quota = xcalloc(1, sizeof *quota);
        quota->uid = uid;
        HASH_ADD(hh, quotas, uid, sizeof uid, quota);
    }
    if (quota->requests >= QUOTA_REQUESTS || quota->bytes >= QUOTA_BYTES ||
        quota->repaid_at > now + QUOTA_CPU_DIVISOR * QUOTA_CPU_BURST)
        return false;
    quota->requests++;
    use->quota = quota;
    return true;
}

void rate_limit_charge(struct quota_use *use, int64_t cpu, int64_t bytes, int64_t now)
{
    struct user_quota *quota = use->quota;
    if (!quota)
        return;
    quota->repaid_at = max64(quota->repaid_at, now) + QUOTA_CPU_DIVISOR * cpu;
    quota->bytes += bytes;
    use->bytes += bytes;
}

void rate_limit_leave(struct quota_use *use)
{
    if (!use->quota)
        return;
    use->quota->bytes -= use->bytes;
    use->quota->requests--;
    *use = (struct quota_use){0};
}

void rate_limit_close(void)
{
    expire_idle(INT64_MAX);
}
