#include "base/lookup.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"
#include "base/text.h"

#define MAX_ENTRIES 4096 /* the least recently used is evicted */
#define MAX_RUNNING 16
#define MAX_ANSWER_BYTES (8 * KB)
#define RETRY_AFTER (10 * SECOND) /* for an unknown key, or a lookup that failed */
#define WAIT_SHARE 20

struct entry {
    const char *database;
    char *key;
    uint64_t hash;
    char *answer; /* NULL if there is none */
    enum { IDLE, QUEUED, RUNNING } state;
    bool failed;    /* the latest lookup gave no answer */
    bool timed_out; /* it was killed, so callers do not wait for the next */
    int64_t finished_at, used_at;
};

/* A getent process. The slot is free once it is reaped and its output is closed. */
struct resolver {
    pid_t pid;           /* 0 once reaped */
    struct entry *entry; /* NULL once the output is closed */
    int output;
    struct buf text;
    int64_t deadline;
};

static struct {
    pid_t owner;
    struct {
        struct entry **at;
        size_t count;
    } entries;
    struct resolver resolvers[MAX_RUNNING];
    size_t queued;
    int64_t wait_paid_at; /* when the time spent waiting is back within its share */
} cache;

void lookup_cache_enable(void)
{
    cache.owner = getpid();
}

bool lookup_cache_is_enabled(void)
{
    return cache.owner && cache.owner == getpid();
}

/* SSSD reports an outage as "not found", so both drop the previous answer. A timeout keeps it. */
static void finish(struct resolver *resolver, bool timed_out, int64_t now)
{
    struct entry *entry = resolver->entry;
    if (!timed_out)
        text_replace(&entry->answer, text_or(resolver->text.data, NULL));
    entry->state = IDLE;
    entry->timed_out = timed_out;
    entry->failed = timed_out || !entry->answer;
    entry->finished_at = now;
    close_pointer(&resolver->output);
    buf_free(&resolver->text);
    resolver->entry = NULL;
}

static void collect(struct resolver *resolver, int64_t now)
{
    char chunk[1024];
    ssize_t got = -1;
    while (resolver->entry && (got = read(resolver->output, chunk, sizeof chunk)) > 0)
        if (resolver->text.length < MAX_ANSWER_BYTES)
            buf_add(&resolver->text, chunk, (size_t)got);
    /* A daemon's SIGCHLD handler may have reaped it, which waitpid reports as an error. */
    if (resolver->pid && waitpid(resolver->pid, NULL, WNOHANG) != 0)
        resolver->pid = 0;
    if (!resolver->entry || (got != 0 && now < resolver->deadline))
        return;
    if (got != 0 && resolver->pid)
        kill(resolver->pid, SIGKILL);
    finish(resolver, got != 0, now);
}

static int spawn_getent(struct resolver *resolver, const struct entry *entry)
{
    char *argv[] = {"getent", "--", (char *)entry->database, entry->key, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    struct spawn setup = {SPAWN_DEFAULTS};
    setup.output = ends[1];
    resolver->pid = spawn_program(&setup, "/usr/bin/getent", argv, environ);
    close(ends[1]);
    resolver->output = ends[0];
    return resolver->pid < 0 ? resolver->pid : 0;
}

/* Returns NULL if all slots are busy, and the entry then stays queued, or if getent cannot run. */
static struct resolver *start(struct entry *entry, int64_t now)
{
    struct resolver *resolver = cache.resolvers;
    while (resolver->pid || resolver->entry)
        if (++resolver == cache.resolvers + MAX_RUNNING)
            return NULL;
    *resolver = (struct resolver){.entry = entry, .output = -1, .deadline = now + LOOKUP_TIMEOUT};
    entry->state = RUNNING;
    cache.queued--;
    if (spawn_getent(resolver, entry) == 0)
        return resolver;
    resolver->pid = 0;
    finish(resolver, true, now);
    return NULL;
}

void lookup_poll(int64_t now)
{
    for (size_t i = 0; i < MAX_RUNNING; i++)
        collect(&cache.resolvers[i], now);
    for (size_t i = 0; cache.queued && i < cache.entries.count; i++)
        if (cache.entries.at[i]->state == QUEUED && !start(cache.entries.at[i], now))
            break;
}

static struct entry *find_or_add(const char *database, const char *key)
{
    uint64_t hash = text_hash(TEXT_HASH_START, key, strlen(key));
    struct entry *oldest = NULL;
    array_each (slot, &cache.entries) {
        struct entry *entry = *slot;
        if (entry->hash == hash && text_equal(entry->key, key) &&
            text_equal(entry->database, database))
            return entry;
        if (entry->state == IDLE && (!oldest || entry->used_at < oldest->used_at))
            oldest = entry;
    }
    bool full = cache.entries.count == MAX_ENTRIES;
    char *copy = text_copy(key);
    struct entry *entry = full ? oldest : alloc_checked(calloc(1, sizeof *entry));
    if (!copy || !entry || (!full && !array_push(&cache.entries))) {
        free(copy);
        free(full ? NULL : entry);
        return NULL;
    }
    if (!full)
        cache.entries.at[cache.entries.count - 1] = entry;
    free(entry->key);
    free(entry->answer);
    *entry = (struct entry){.database = database, .key = copy, .hash = hash};
    return entry;
}

static void wait_briefly(struct resolver *resolver, int64_t now)
{
    int64_t paid_at = max64(cache.wait_paid_at, now);
    int64_t deadline = now + LOOKUP_WAIT - (paid_at - now) / WAIT_SHARE;
    while (resolver->entry && clock_steady() < deadline &&
           fd_wait(resolver->output, POLLIN, deadline) == 0)
        collect(resolver, clock_steady());
    cache.wait_paid_at = paid_at + (min64(clock_steady(), max64(deadline, now)) - now) * WAIT_SHARE;
}

const char *lookup_get(const char *database, const char *key, int64_t max_age)
{
    int64_t now = clock_steady();
    lookup_poll(now);
    struct entry *entry = find_or_add(database, key);
    if (!entry)
        return NULL;
    entry->used_at = now;
    if (entry->failed)
        max_age = min64(max_age, RETRY_AFTER);
    if (entry->state != IDLE || (entry->finished_at && now - entry->finished_at < max_age))
        return entry->answer;
    entry->state = QUEUED;
    cache.queued++;
    struct resolver *resolver = start(entry, now);
    if (resolver && !entry->timed_out)
        wait_briefly(resolver, now);
    return entry->answer;
}

void lookup_cache_close(void)
{
    for (size_t i = 0; i < MAX_RUNNING; i++)
        collect(&cache.resolvers[i], INT64_MAX);
    array_each (entry, &cache.entries) {
        free((*entry)->key);
        free((*entry)->answer);
        free(*entry);
    }
    free(cache.entries.at);
    memset(&cache, 0, sizeof cache);
}
