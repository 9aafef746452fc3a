/* Pages are mapped, since a system call for each rank would cost ten times as much as the sample.
 */
#include "node/ranks/wait_sampler.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/ranks/sampled_page.h"

#define MAX_SAMPLED_RANKS 4096 /* of one step */
#define MIN_REPORT_GAP SECOND
/* A world that makes no calls is hung or busy, and the hub takes many snapshots of it. */
#define STILL_REPORT_GAP (30 * SECOND)
#define MIN_ONE_WAY_MESSAGES 8
#define SHORT_SLICE_NS 100000
#define RESET_ON_FORK 1 /* SCHED_FLAG_RESET_ON_FORK */

/* One step's sampled world. */
struct step_waits {
    struct wait_counts counts;
    size_t live; /* ranks whose page is mapped */
    int64_t reported_at;
    uint64_t reported_calls;
};

static struct {
    struct event *timer; /* on a timerfd: libevent's own timers are too coarse to tell a late one */
    int64_t due_us;      /* on the monotonic clock; 0 while the timer is stopped */
} sampler;

static int64_t microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Setting a timerfd also clears its expiry, so it is never read. */
static void set_timer(bool running)
{
    int64_t wall = microseconds(CLOCK_REALTIME);
    int64_t due =
        running ? microseconds(CLOCK_MONOTONIC) + wait_counts_next_sample(wall) - wall : 0;
    struct itimerspec when = {.it_value = {due / 1000000, due % 1000000 * 1000}};
    sampler.due_us = due;
    timerfd_settime(event_get_fd(sampler.timer), TFD_TIMER_ABSTIME, &when, NULL);
}

static void on_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    int64_t delay_us = microseconds(CLOCK_MONOTONIC) - sampler.due_us, now = clock_wall();
    bool any = false;
    steps_each (step) {
        if (!step->waits || !step->waits->live)
            continue;
        any = true;
        sampled_pages_read(&step->waits->counts, now, delay_us);
    }
    set_timer(any);
}

static void unmap_page(struct step_waits *waits, struct rank_counts *rank)
{
    if (!rank->page)
        return;
    munmap((void *)rank->page, SAMPLED_BYTES(waits->counts.kind));
    rank->page = NULL;
    waits->live--;
}

/* NULL unless the rank is being sampled. */
static struct rank_counts *find_counts(const struct rank *rank)
{
    struct step_waits *waits = rank->step ? rank->step->waits : NULL;
    if (!waits || !rank->kind || rank->page < 0 || rank->kind->page_kind != waits->counts.kind)
        return NULL;
    array_each (counts, &waits->counts.ranks)
        if (counts->page && counts->pid == rank->pid && counts->number == rank->number)
            return counts;
    return NULL;
}

/* A rank is a source or a sink if much of what it does is messages, nearly all in one direction. */
static void update_flow(const struct rank *rank, struct rank_counts *counts)
{
    static struct page_peer peers[PAGE_PEERS];
    uint64_t sent = 0, received = 0, least = MIN_ONE_WAY_MESSAGES + counts->calls / 8;
    if (rank_has_nccl_page(rank) || !counts->samples ||
        pread(rank->page, peers, sizeof peers, offsetof(struct page, peers)) != sizeof peers)
        return;
    for (const struct page_peer *peer = peers; peer < peers + PAGE_PEERS; peer++) {
        for (int i = 0; peer->key && i < PAGE_BUCKETS; i++) {
            sent += peer->sent[i];
            received += peer->got[i];
        }
    }
    counts->flow = sent >= least && sent > 10 * received       ? FLOW_SOURCE
                   : received >= least && received > 10 * sent ? FLOW_SINK
                                                               : FLOW_BOTH;
}

void wait_sampler_add(const struct rank *rank)
{
    struct live_step *step = rank->step;
    enum page_kind kind = rank->kind->page_kind;
    const struct page_head *page = sampler.timer && rank->size > 1 && !rank->progress.exited_at
                                       ? sampled_page_map(rank->page, kind)
                                       : NULL;
    if (!page)
        return;
    if (step->waits &&
        (!step->waits->live || (kind == PAGE_NCCL && step->waits->counts.kind == PAGE_MPI)))
        wait_sampler_close_step(step);
    if (!step->waits) {
        step->waits = xcalloc(1, sizeof *step->waits);
        step->waits->counts = (struct wait_counts){.kind = kind, .size = rank->size};
        text_set(step->waits->counts.world, rank->world);
    }
    struct wait_counts *counts = &step->waits->counts;
    if (counts->kind != kind || !text_equal(counts->world, rank->world) ||
        counts->ranks.count >= MAX_SAMPLED_RANKS) {
        munmap((void *)page, SAMPLED_BYTES(kind));
        return;
    }
    *(struct rank_counts *)xalloc(array_push(&counts->ranks)) =
        (struct rank_counts){.page = page, .number = rank->number, .pid = rank->pid};
    step->waits->live++;
    if (!sampler.due_us)
        set_timer(true);
}

void wait_sampler_remove(const struct rank *rank)
{
    struct rank_counts *counts = find_counts(rank);
    if (!counts)
        return;
    update_flow(rank, counts);
    unmap_page(rank->step->waits, counts);
}

void wait_sampler_summarize(struct live_step *step)
{
    if (!step->waits)
        return;
    ranks_each (rank) {
        struct rank_counts *counts = rank->step == step ? find_counts(rank) : NULL;
        if (counts)
            update_flow(rank, counts);
    }
    wait_counts_summarize(&step->waits->counts, &step->report.timing);
}

static void report_step(struct live_step *step, int64_t now)
{
    struct step_waits *waits = step->waits;
    uint64_t calls = 0;
    array_each (rank, &waits->counts.ranks)
        calls += rank->calls;
    if (waits->counts.until - waits->counts.since < TIMING_MIN_DURATION ||
        now - waits->reported_at <
            (calls == waits->reported_calls ? STILL_REPORT_GAP : MIN_REPORT_GAP))
        return;
    waits->reported_at = now;
    waits->reported_calls = calls;
    wait_sampler_summarize(step);
    step_send_report(step);
    uplink_flush_before_answers();
}

void wait_sampler_report(const struct node_command *command)
{
    array_each (address, &command->steps)
        steps_each (step)
            if (step->waits && step_job(&step->report.step) == address->job)
                report_step(step, clock_steady());
}

void wait_sampler_close_step(struct live_step *step)
{
    if (!step->waits)
        return;
    wait_sampler_summarize(step);
    array_each (rank, &step->waits->counts.ranks)
        unmap_page(step->waits, rank);
    free(step->waits->counts.ranks.at);
    free(step->waits);
    step->waits = NULL;
}

/* From Linux 6.12 a task with a short time slice runs as soon as it wakes, with no more CPU than
 * before. Earlier kernels ignore the request. Older C libraries lack the struct. */
static void request_short_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORT_SLICE_NS;
    /* The flag would also take a raised priority from the daemon's children. */
    attributes.flags = attributes.nice < 0 ? 0 : RESET_ON_FORK;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void wait_sampler_open(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (fd < 0) {
        log_error("cannot sample ranks for stragglers: %s", strerror(errno));
        return;
    }
    request_short_slice();
    sampled_pages_open();
    sampler.timer =
        xalloc(event_new(node_service()->base, fd, EV_READ | EV_PERSIST, on_timer, NULL));
    event_add(sampler.timer, NULL);
}

void wait_sampler_close(void)
{
    if (!sampler.timer)
        return;
    int fd = event_get_fd(sampler.timer);
    event_free(sampler.timer);
    close(fd);
    sampler.timer = NULL;
}
