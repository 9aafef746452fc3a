#include "node/ranks/rank_poll.h"

#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/ranks/framework_entries.h"
#include "node/ranks/page_finder.h"
#include "node/ranks/python_poll.h"
#include "node/ranks/rank_discovery.h"
#include "node/ranks/wait_sampler.h"

static struct event *poll_timer;

static struct stall_timeouts timeouts_of(const struct rank *rank, int64_t now)
{
    const struct live_step *step = rank->step;
    return (struct stall_timeouts){node_config()->stall_after,
                                   step ? step->report.step.check_in : 0,
                                   step ? stall_usual_wait(step->stalls, now) : 0};
}

/* Polls are at the same wall-clock times on every node, so a parallel job is disturbed once. */
static void schedule(int64_t interval)
{
    const int64_t slack = POLL_INTERVAL / 10;
    timer_hasten(poll_timer, interval - (clock_wall() + slack) % interval + slack);
}

static void schedule_all(int64_t now)
{
    int64_t interval = DAY;
    ranks_each (rank)
        interval =
            min64(interval, stall_poll_interval(&rank->progress, timeouts_of(rank, now), now));
    if (!LIST_EMPTY(&rank_table))
        schedule(interval);
}

void rank_poll(struct rank *rank, bool for_snapshot, int64_t now)
{
    struct rank_progress before = rank->progress;
    struct usage usage;
    if (before.exited_at)
        return;
    if (rank->kind)
        rank_read_head(rank, now);
    if (rank->step)
        stall_limiter_take_poll(rank->step->stalls, &before, &rank->progress,
                                timeouts_of(rank, now), now);
    if (!stall_should_inspect(&rank->progress, timeouts_of(rank, now), for_snapshot, now))
        return;
    if (usage_read(&usage, rank->pid))
        stall_take_usage(&rank->progress, &usage, now);
    else
        rank_exited(rank, now);
}

static void send_stall(int64_t job, enum stall_report report)
{
    log_debug("reporting a stall in job %lld", (long long)job);
    uplink_queue(&(struct node_event){EVENT_STALL, .job = job, .routine = report == STALL_ROUTINE});
    uplink_flush(true);
}

static void poll_all(void)
{
    int64_t now = clock_steady(), reported_job = 0;
    ranks_each (rank) {
        rank_poll(rank, false, now);
        enum stall_report due = stall_should_report(&rank->progress, timeouts_of(rank, now), now);
        if (rank->step) {
            stall_limiter_add(rank->step->stalls, due);
            rank->step->stalls->some_move |= stall_is_moving(&rank->progress, now);
        } else if (due && rank->job != reported_job) {
            /* Its step has ended here, but ranks on other nodes may wait for it. */
            reported_job = rank->job;
            send_stall(rank->job, due);
        }
        if (!rank->framework && stall_has_expired(&rank->progress, now))
            rank_free(rank);
    }
    framework_entries_expire(now);
    python_poll_all(stall_slow_interval(node_config()->stall_after));
    steps_each (step) {
        bool first = !step->stalls->last_at;
        enum stall_report report = stall_limiter_allows(step->stalls, now);
        if (!report)
            continue;
        if (first && step->report.tracked)
            pages_search(step);
        send_stall(step_job(&step->report.step), report);
    }
    schedule_all(now);
}

void rank_poll_open_step(struct live_step *step)
{
    step->stalls = xcalloc(1, sizeof *step->stalls);
    step->stalls->mutes_routine =
        !stall_is_sentinel(step->report.step.node_index, step->report.step.node_count);
    ranks_forget_earlier_run(&step->report.step);
}

void rank_poll_close_step(struct live_step *step)
{
    rank_discovery_close_step(step);
    ranks_end_step(step);
    wait_sampler_close_step(step);
    free(step->stalls);
}

void rank_poll_add_tasks(struct live_step *step)
{
    const struct step_report *report = &step->report;
    if (report->step.hang_off)
        return;
    if (report->resumed || report->step.started < node_started())
        pages_search(step);
    if (ranks_need_tasks(step))
        array_each (task, &report->tasks)
            ranks_add_task(step, task);
    rank_discovery_add_step(step);
    rank_poll_schedule();
}

void rank_poll_schedule(void)
{
    schedule_all(clock_steady());
}

void rank_poll_add_page(int pid, int fd)
{
    if (pages_add(pid, fd))
        schedule(POLL_INTERVAL);
}

void rank_poll_open(void)
{
    struct rlimit files;
    /* Each rank takes two descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max < MAX_LOCAL_TASKS ? files.rlim_max : MAX_LOCAL_TASKS;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    poll_timer = node_timer(poll_all);
    rank_discovery_open();
    python_poll_open();
    wait_sampler_open();
}

void rank_poll_close(void)
{
    ranks_each (rank)
        rank_free(rank);
    rank_discovery_close();
    python_poll_close();
    wait_sampler_close();
    event_free(poll_timer);
}
