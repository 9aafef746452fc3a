/* The pool of probes, and the protocol on the memory that it shares with its children. */
#include "health/probe.h"

#include <assert.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "base/clock.h"
#include "base/spawn.h"
#include "base/text.h"

#define SERVER_IDLE_SECONDS 7

/* A slot's state is one of these, or the pid of the child that runs it. */
enum { IDLE = 0, QUEUED = -1, ANSWERED = -2 };

/* The shared side of a probe. */
struct slot {
    _Atomic pid_t state;
    bool long_running;
    probe_work *work;
    int64_t timeout;
    int error;
    _Alignas(max_align_t) char answer[MAX_PROBE_ANSWER];
    char subject[MAX_PROBE_SUBJECT];
};

struct shared {
    sem_t wake_server;
    _Atomic size_t count;
    struct slot slots[MAX_PROBES];
};

/* The parent's side of a probe. Its key is 0 while it is unused. */
struct entry {
    struct probe probe; /* must be first */
    struct slot *slot;
    void *answer;
    size_t answer_size;
    uint64_t key;
    uint64_t answers_wanted; /* see probes_refresh */
    int64_t asked_at, started_at;
    bool dispatched, timed_out;
};

struct probes {
    struct shared *shared;
    pid_t server;
    struct entry *at;
    size_t count;
    struct {
        pid_t *at;
        size_t count;
    } children;
};

/* The daemon may have reaped the child already, which waitpid reports as an error. */
static bool is_alive(pid_t child)
{
    return waitpid(child, NULL, WNOHANG) == 0;
}

static void run_slot_as(struct slot *slot, pid_t self)
{
    pid_t queued = QUEUED;
    if (!atomic_compare_exchange_strong(&slot->state, &queued, self))
        return;
    memset(slot->answer, 0, sizeof slot->answer);
    slot->error = slot->work(SPAWN_EXTRA_FD, slot->subject, slot->timeout, slot->answer);
    slot->state = ANSWERED;
}

static void run_slot(void *slot)
{
    run_slot_as(slot, getpid());
}

static void run_server(void *context)
{
    struct shared *shared = context;
    struct timespec until;
    pid_t self = getpid();
    do {
        for (size_t i = 0; i < shared->count; i++)
            if (shared->slots[i].state == QUEUED && !shared->slots[i].long_running)
                run_slot_as(&shared->slots[i], self);
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += SERVER_IDLE_SECONDS;
    } while (sem_timedwait(&shared->wake_server, &until) == 0 || errno == EINTR);
}

/* Starts a child for one slot, or with NULL the server. */
static void start_child(struct probes *pool, int root, struct slot *slot)
{
    if (pool->children.count == MAX_PROBES)
        return;
    struct spawn setup = {SPAWN_DEFAULTS, .name = PROBE_NAME};
    setup.extra = root;
    /* A child that supervises a script must outlive the daemon, to end the script. */
    setup.crash_signal = slot && slot->long_running ? 0 : SIGKILL;
    pid_t child =
        slot ? spawn_call(&setup, run_slot, slot) : spawn_call(&setup, run_server, pool->shared);
    if (child < 0)
        return;
    *array_push(&pool->children) = child;
    if (!slot)
        pool->server = child;
}

/* Without `data`, the answer is zeroed. */
static void set_answer(struct entry *entry, int error, const void *data)
{
    if (entry->timed_out)
        return;
    if (data)
        memcpy(entry->answer, data, entry->answer_size);
    else
        memset(entry->answer, 0, entry->answer_size);
    entry->probe.error = error;
    entry->probe.answers++;
}

/* Takes the slot's answer, or notices that its child has died or timed out. */
static void collect(struct probes *pool, struct entry *entry, int64_t now)
{
    struct slot *slot = entry->slot;
    pid_t state = slot->state;
    bool died = state > 0 && !is_alive(state);
    if (slot->state == ANSWERED) {
        set_answer(entry, slot->error, slot->answer);
        slot->state = IDLE;
    } else if (died) {
        set_answer(entry, -ECANCELED, NULL);
        slot->state = IDLE;
    } else if (state > 0 && !entry->timed_out &&
               now - entry->started_at >= slot->timeout + (slot->long_running ? SECOND : 0)) {
        if (!slot->long_running)
            kill(state, SIGKILL);
        if (state == pool->server)
            pool->server = 0;
        set_answer(entry, -ETIME, NULL);
        entry->timed_out = true;
    }
}

static struct probes *pool_new(void)
{
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return NULL;
    sem_init(&shared->wake_server, true, 0);
    struct probes *pool = xcalloc(1, sizeof *pool);
    pool->shared = shared;
    return pool;
}

static struct entry *find_or_add(struct probes *pool, const struct probe_request *request)
{
    uint64_t key = text_hash(TEXT_HASH_START, request->subject, strlen(request->subject));
    key = text_hash(key, &request->work, sizeof request->work);
    key = text_hash(key, &request->variant, sizeof request->variant) | 1;
    struct entry *unused = NULL;
    array_each (entry, pool) {
        if (entry->key == key)
            return entry;
        if (!entry->key)
            unused = entry;
    }
    if (!unused && pool->count == MAX_PROBES)
        return NULL;
    if (!unused)
        unused = array_push(pool);
    void *answer = xcalloc(1, request->answer_size);
    *unused = (struct entry){.probe = {.answer = answer, .due = INT64_MIN},
                             .slot = &pool->shared->slots[unused - pool->at],
                             .answer = answer,
                             .answer_size = request->answer_size,
                             .key = key};
    pool->shared->count = pool->count;
    return unused;
}

struct probe *probes_ask(struct probes **pool, const struct probe_request *request, int64_t now)
{
    assert(request->answer_size <= MAX_PROBE_ANSWER);
    size_t length = strlen(request->subject);
    if (!*pool)
        *pool = pool_new();
    struct entry *entry = *pool && length < MAX_PROBE_SUBJECT ? find_or_add(*pool, request) : NULL;
    if (!entry)
        return NULL;
    struct probe *probe = &entry->probe;
    struct slot *slot = entry->slot;
    entry->asked_at = now;
    collect(*pool, entry, now);
    /* Passes may come slightly early, and a new config may have shortened the interval. */
    int64_t slack =
        request->long_running ? request->interval / 20 : min64(request->interval / 2, 2 * SECOND);
    if (slot->state == IDLE && (now + slack >= probe->due || probe->due > now + request->interval ||
                                probe->answers < entry->answers_wanted)) {
        memcpy(slot->subject, request->subject, length + 1);
        slot->work = request->work;
        slot->timeout = request->timeout;
        slot->long_running = request->long_running;
        probe->due = now + request->interval;
        entry->started_at = now;
        entry->dispatched = entry->timed_out = false;
        slot->state = QUEUED;
    }
    return probe;
}

void probes_start(struct probes *pool, int root, int64_t now, int64_t unused_since)
{
    if (!pool)
        return;
    for (size_t i = pool->children.count; i-- > 0;) {
        if (is_alive(pool->children.at[i]))
            continue;
        if (pool->children.at[i] == pool->server)
            pool->server = 0;
        pool->children.at[i] = pool->children.at[--pool->children.count];
    }

    bool needs_server = false;
    array_each (entry, pool) {
        if (entry->key && entry->slot->state == QUEUED) {
            if (entry->dispatched && now - entry->started_at < PROBE_WAIT)
                continue;
            if (entry->dispatched || entry->slot->long_running)
                start_child(pool, root, entry->slot);
            else
                needs_server = true;
            entry->dispatched = true;
            entry->started_at = now;
        } else if (entry->key && entry->asked_at < unused_since) {
            collect(pool, entry, now);
            if (entry->slot->state == IDLE) {
                free(entry->answer);
                *entry = (struct entry){.slot = entry->slot};
            }
        }
    }
    if (needs_server && pool->server)
        sem_post(&pool->shared->wake_server);
    else if (needs_server)
        start_child(pool, root, NULL);
}

void probes_await(struct probes *pool, struct probe *probe, int root, int64_t now, int64_t timeout)
{
    struct entry *entry = (struct entry *)probe;
    uint64_t answers = probe->answers;
    int64_t start = clock_steady(), waited = 0;
    if (entry->dispatched)
        timeout = 0;
    probes_start(pool, root, now, now - HOUR);
    for (int64_t pause = 100; probe->answers == answers && waited < timeout;
         pause = min64(2 * pause, 10000)) {
        usleep((useconds_t)pause);
        waited = clock_steady() - start;
        collect(pool, entry, now + waited);
        probes_start(pool, root, now + waited, now - HOUR);
    }
}

void probes_refresh(struct probes *pool)
{
    for (size_t i = 0; pool && i < pool->count; i++) {
        struct entry *entry = &pool->at[i];
        bool under_way = entry->key && entry->slot->state != IDLE && !entry->timed_out;
        entry->answers_wanted = entry->probe.answers + 1 + under_way;
    }
}

bool probes_are_fresh(const struct probes *pool, int64_t since)
{
    for (size_t i = 0; pool && i < pool->count; i++) {
        const struct entry *entry = &pool->at[i];
        if (entry->key && entry->asked_at >= since && !entry->timed_out &&
            entry->probe.answers < entry->answers_wanted)
            return false;
    }
    return true;
}

bool probes_are_open(const struct probes *pool)
{
    for (size_t i = 0; pool && i < pool->count; i++) {
        pid_t state = pool->at[i].slot->state;
        if (state != IDLE && state != ANSWERED)
            return true;
    }
    return false;
}

bool probes_have_children(const struct probes *pool)
{
    return pool && pool->children.count;
}

void probes_free(struct probes *pool)
{
    if (!pool)
        return;
    array_each (entry, pool) {
        pid_t state = entry->slot->state;
        if (state > 0 && is_alive(state))
            kill(state, entry->slot->long_running ? SIGTERM : SIGKILL);
        free(entry->answer);
    }
    if (pool->server && is_alive(pool->server))
        kill(pool->server, SIGKILL);
    array_each (child, &pool->children)
        is_alive(*child);
    munmap(pool->shared, sizeof *pool->shared);
    free(pool->at);
    free(pool->children.at);
    free(pool);
}
