#include "health/probe.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"

/* A slot's state is one of these, or the pid of the child that has taken it. */
enum { IDLE = 0, QUEUED = -1, ANSWERED = -2 };

struct probe_slot {
    _Atomic pid_t state;
    bool long_running;
    probe_work *work;
    int64_t timeout;
    struct probe_answer answer;
    char subject[MAX_PROBE_SUBJECT];
};

struct probe_page {
    sem_t bell;
    _Atomic size_t count;
    struct probe_slot slots[MAX_PROBES]; /* one for each probe */
};

#define SERVER_LINGERS_SECONDS 7
#define ROOT_FD (STDERR_FILENO + 1)

/* The daemon may have reaped it already, which waitpid tells as an error. */
static bool is_alive(pid_t child)
{
    return waitpid(child, NULL, WNOHANG) == 0;
}

/* A stuck child must hold nothing open: not a lock, a socket, or a caller's pipe. */
static void detach(int root)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGPIPE};
    prctl(PR_SET_NAME, PROBE_NAME);
    for (size_t i = 0; i < COUNT(handled); i++)
        signal(handled[i], SIG_DFL);
    dup3(root, ROOT_FD, O_CLOEXEC);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < ROOT_FD; fd++)
        dup2(null, fd);
    if (syscall(SYS_close_range, ROOT_FD + 1, ~0U, 0) < 0)
        for (int fd = ROOT_FD + 1; fd < getdtablesize() && fd < MAX_LOCAL_TASKS; fd++)
            close(fd);
}

static void serve(struct probe_slot *slot)
{
    pid_t queued = QUEUED;
    if (!atomic_compare_exchange_strong(&slot->state, &queued, getpid()))
        return;
    memset(&slot->answer, 0, sizeof slot->answer);
    slot->work(ROOT_FD, slot->subject, slot->timeout, &slot->answer);
    slot->state = ANSWERED;
}

static void serve_quick_ones(struct probe_page *page)
{
    struct timespec until;
    do {
        for (size_t i = 0; i < page->count; i++)
            if (page->slots[i].state == QUEUED && !page->slots[i].long_running)
                serve(&page->slots[i]);
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += SERVER_LINGERS_SECONDS;
    } while (sem_timedwait(&page->bell, &until) == 0 || errno == EINTR);
}

/* For one slot, or with NULL the server. */
static void start_child(struct probes *probes, int root, struct probe_slot *only)
{
    pid_t *child = probes->children.count < MAX_PROBES ? array_push(&probes->children) : NULL;
    if (!child)
        return;
    *child = fork();
    if (!only)
        probes->server = *child;
    if (*child < 0)
        probes->children.count--;
    if (*child)
        return;
    /* Whoever watches a script must stay to end it. */
    if (!only || !only->long_running)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    detach(root);
    if (only)
        serve(only);
    else
        serve_quick_ones(probes->page);
    _exit(0);
}

static void take_answer(struct probe *probe, struct probe_answer answer)
{
    probe->answer = answer;
    probe->answers++;
}

static void collect(struct probes *probes, struct probe *probe, int64_t now)
{
    struct probe_slot *slot = &probes->page->slots[probe - probes->at];
    pid_t state = slot->state;
    bool died = state > 0 && !is_alive(state);
    if (slot->state == ANSWERED) {
        if (!probe->late)
            take_answer(probe, slot->answer);
        slot->state = IDLE;
    } else if (died) {
        if (!probe->late)
            take_answer(probe, (struct probe_answer){.error = -ECANCELED});
        slot->state = IDLE;
    } else if (state > 0 && !probe->late &&
               now - probe->started_at >= slot->timeout + (slot->long_running ? SECOND : 0)) {
        if (!slot->long_running)
            kill(state, SIGKILL);
        if (state == probes->server)
            probes->server = 0;
        take_answer(probe, (struct probe_answer){.error = -ETIME});
        probe->late = true;
    }
}

static struct probe *find(struct probes *probes, uint64_t key)
{
    struct probe *vacant = NULL;
    array_each (probe, probes) {
        if (probe->key == key)
            return probe;
        if (!probe->key)
            vacant = probe;
    }
    if (!probes->page) {
        struct probe_page *page = mmap(NULL, sizeof *probes->page, PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED)
            return NULL;
        sem_init(&page->bell, true, 0);
        probes->page = page;
    }
    if (!vacant && probes->count < MAX_PROBES)
        vacant = array_push(probes);
    if (vacant)
        *vacant = (struct probe){.key = key, .due = INT64_MIN};
    probes->page->count = probes->count;
    return vacant;
}

struct probe *probes_ask(struct probes *probes, const struct question *question, int64_t now)
{
    size_t length = strlen(question->subject);
    uint64_t key = text_hash(TEXT_HASH_START, question->subject, length);
    key = text_hash(key, &question->work, sizeof question->work);
    key = text_hash(key, &question->variant, sizeof question->variant);
    struct probe *probe = length < MAX_PROBE_SUBJECT ? find(probes, key | 1) : NULL;
    if (!probe)
        return NULL;
    struct probe_slot *slot = &probes->page->slots[probe - probes->at];
    probe->asked_at = now;
    collect(probes, probe, now);
    /* Passes do not come on the dot, and an interval may have been shortened. */
    int64_t slack = question->long_running ? question->interval / 20
                                           : min64(question->interval / 2, 2 * SECOND);
    if (slot->state == IDLE &&
        (now + slack >= probe->due || probe->due > now + question->interval)) {
        memcpy(slot->subject, question->subject, length + 1);
        slot->work = question->work;
        slot->timeout = question->timeout;
        slot->long_running = question->long_running;
        probe->due = now + question->interval;
        probe->started_at = now;
        probe->offered = probe->late = false;
        slot->state = QUEUED;
    }
    return probe;
}

void probes_start(struct probes *probes, int root, int64_t now, int64_t unused_since)
{
    for (size_t i = probes->children.count; i-- > 0;)
        if (!is_alive(probes->children.at[i]))
            probes->children.at[i] = probes->children.at[--probes->children.count];

    bool any_fresh = false;
    for (size_t i = 0; i < probes->count; i++) {
        struct probe *probe = &probes->at[i];
        struct probe_slot *slot = &probes->page->slots[i];
        if (slot->state == QUEUED) {
            if (probe->offered && now - probe->started_at < PROBE_WAIT)
                continue;
            if (probe->offered || slot->long_running)
                start_child(probes, root, slot);
            else
                any_fresh = true;
            probe->offered = true;
            probe->started_at = now;
        } else if (probe->key && probe->asked_at < unused_since) {
            collect(probes, probe, now);
            if (slot->state == IDLE) {
                free(probe->remark);
                *probe = (struct probe){0};
            }
        }
    }
    if (probes->server > 0 && !is_alive(probes->server))
        probes->server = 0;
    if (any_fresh && probes->server > 0)
        sem_post(&probes->page->bell);
    else if (any_fresh)
        start_child(probes, root, NULL);
}

void probes_await(struct probes *probes, struct probe *probe, int root, int64_t now,
                  int64_t patience)
{
    uint64_t answers = probe->answers;
    int64_t start = clock_steady(), waited = 0;
    if (probe->offered)
        patience = 0;
    probes_start(probes, root, now, now - HOUR);
    for (int64_t pause = 100; probe->answers == answers && waited < patience;
         pause = min64(2 * pause, 10000)) {
        usleep((useconds_t)pause);
        waited = clock_steady() - start;
        collect(probes, probe, now + waited);
        probes_start(probes, root, now + waited, now - HOUR);
    }
}

bool probes_are_open(const struct probes *probes)
{
    for (size_t i = 0; i < probes->count; i++) {
        pid_t state = probes->page->slots[i].state;
        if (state != IDLE && state != ANSWERED)
            return true;
    }
    return false;
}

void probes_free(struct probes *probes)
{
    for (size_t i = 0; i < probes->count; i++) {
        pid_t state = probes->page->slots[i].state;
        if (state > 0 && is_alive(state))
            kill(state, probes->page->slots[i].long_running ? SIGTERM : SIGKILL);
        free(probes->at[i].remark);
    }
    if (probes->server > 0 && is_alive(probes->server))
        kill(probes->server, SIGKILL);
    array_each (child, &probes->children)
        is_alive(*child);
    if (probes->page)
        munmap(probes->page, sizeof *probes->page);
    free(probes->at);
    free(probes->children.at);
    *probes = (struct probes){0};
}
