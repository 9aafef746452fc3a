/* Watches the ranks' counters, and tells the hub only when one has been held for a while.
 *
 * A rank that moves costs one small read a second. One that does not is also looked up in /proc,
 * ever more rarely. Tasks without a tracker are only looked up, a few times in `stall_after`.
 */
#include <sys/resource.h>

#include "base/clock.h"
#include "node.h"

#define BEAT (1 * SECOND)
#define FIRST_LOOK (2 * SECOND)
#define RAREST_LOOK (15 * SECOND)
#define FIRST_ALARM (STILL_AFTER + SECOND / 2)
#define RAREST_ALARM (10 * MINUTE)
#define STALL_GAP (3 * SECOND)
#define LONGEST_GAP MINUTE
#define KEEP_FINISHED (10 * SECOND)
#define KEEP_DEAD HOUR

static int64_t look_interval(const struct daemon *daemon)
{
    return min64(max64(daemon->service.config.stall_after / 8, BEAT), RAREST_LOOK);
}

static bool is_paused(enum process_state state)
{
    return state == PROCESS_STOPPED || state == PROCESS_TRACED;
}

/* Since when it has been held in a way that the hub should hear of; or 0. */
static int64_t held_since(const struct rank *rank)
{
    if (rank->gone_at)
        return rank->tracked && !rank->finished && !rank->alarm_at ? rank->gone_at : 0;
    if (rank->activity.state == PROCESS_STOPPED || rank->activity.state == PROCESS_BLOCKED)
        return rank->activity.since;
    return rank->waits || rank->activity.polls_in_vain ? rank->moved_at : 0;
}

void pulse_take(struct rank *rank, int64_t now, bool closely)
{
    struct activity *activity = &rank->activity;
    struct usage usage;
    if (rank->gone_at)
        return;
    int64_t held = rank->alarm_at ? now - held_since(rank) : 0;
    if (rank->tracked)
        rank_read_head(rank, now);
    /* Its user may have been told that it hangs. */
    if (rank->step && rank->moved_at == now &&
        held >= min64(rank->daemon->service.config.stall_after, CHECK_IN))
        rank->step->stall_due = true;
    int64_t still = now - rank->moved_at, rarest = look_interval(rank->daemon);
    int64_t interval = closely         ? BEAT / 2
                       : rank->tracked ? min64(max64(still / 8, BEAT), rarest)
                                       : rarest;
    if (now - activity->looked_at < interval - BEAT / 10 || (still < FIRST_LOOK && !closely))
        return;
    if (!usage_read(&usage, rank->pid)) {
        if (rank->tracked)
            rank_end(rank);
        else
            rank->gone_at = now;
        return;
    }
    bool was_paused = is_paused(activity->state);
    enum process_state before = activity->state;
    activity_update(activity, &usage, rank->polls, now);
    if (was_paused &&
        !is_paused(activity->state)) /* the time that it was suspended does not count */
        rank->moved_at = now;
    if (before != activity->state && (before > PROCESS_SLEEP || activity->state > PROCESS_SLEEP))
        rank->alarm_at = 0;
}

/* A proof is possible at once, and each lesser verdict at its own time. */
static int64_t next_alarm(const struct rank *rank, int64_t age)
{
    int64_t stall = rank->daemon->service.config.stall_after,
            check_in = rank->step ? rank->step->report.step.check_in : 0;
    if (age < FIRST_ALARM && rank->tracked)
        return FIRST_ALARM;
    if (rank->in_init && age < check_in && check_in < stall)
        return check_in;
    if (age < stall)
        return stall;
    /* Those that it waits for are seen to sleep a little later than it began to wait. */
    return age + min64(max64((age - stall) / 2, FIRST_ALARM), RAREST_ALARM);
}

static void tell_hub(struct daemon *daemon, int64_t job)
{
    json_object *event = json_object_new_object();
    json_set_number(event, "job", job);
    uplink_queue(daemon, "stall", event);
    uplink_flush(daemon, true);
}

static void sound_alarm(struct rank *rank, int64_t now, int64_t *told)
{
    int64_t since = held_since(rank);
    if (rank->step)
        rank->step->some_move |=
            rank->tracked && !rank->gone_at && now - rank->moved_at < STILL_AFTER;
    if (!since || now < (rank->alarm_at ? rank->alarm_at : since + next_alarm(rank, 0)))
        return;
    rank->alarm_at = since + next_alarm(rank, now - since);
    if (rank->step)
        rank->step->stall_due = true;
    else if (rank->job != *told) /* its task has ended, while other nodes may wait for it */
        tell_hub(rank->daemon, *told = rank->job);
}

static void report_stalls(struct daemon *daemon, int64_t now)
{
    struct live_step *step;
    LIST_FOREACH (step, &daemon->steps, link) {
        if (step->stall_due &&
            now >= step->stall_at + (step->some_move ? step->stall_gap : STALL_GAP)) {
            step->stall_gap = step->some_move
                                  ? min64(max64(2 * step->stall_gap, STALL_GAP), LONGEST_GAP)
                                  : STALL_GAP;
            if (!step->stall_at && step->report.tracked)
                ranks_find_pages(step);
            step->stall_at = now;
            step->stall_due = false;
            tell_hub(daemon, step_job(&step->report.step));
        }
        step->some_move = false;
    }
}

static void on_beat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    int64_t now = clock_steady(), next = LIST_EMPTY(&daemon->ranks) ? 0 : DAY, told = 0;
    for (struct rank *rank = LIST_FIRST(&daemon->ranks), *after; rank; rank = after) {
        after = LIST_NEXT(rank, link);
        pulse_take(rank, now, false);
        sound_alarm(rank, now, &told);
        if (rank->tracked && (!rank->gone_at || now - rank->gone_at < KEEP_FINISHED))
            next = BEAT;
        if (rank->gone_at && now - rank->gone_at > (!rank->tracked   ? 0
                                                    : rank->finished ? KEEP_FINISHED
                                                                     : KEEP_DEAD))
            rank_free(rank);
    }
    report_stalls(daemon, now);
    if (next)
        pulse_start(daemon, next);
}

/* At the same moments on every node, so that a parallel job is disturbed once. */
void pulse_start(struct daemon *daemon, int64_t within)
{
    int64_t interval = min64(within, look_interval(daemon));
    timer_hasten(daemon->pulse_timer, interval - (clock_wall() + BEAT / 10) % interval + BEAT / 10);
}

void pulse_open(struct daemon *daemon)
{
    struct rlimit files;
    /* Each rank takes two. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max < MAX_LOCAL_TASKS ? files.rlim_max : MAX_LOCAL_TASKS;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    daemon->pulse_timer = timer_new(&daemon->service, on_beat, daemon);
}

void pulse_close(struct daemon *daemon)
{
    for (struct rank *rank = LIST_FIRST(&daemon->ranks), *next; rank; rank = next) {
        next = LIST_NEXT(rank, link);
        rank_free(rank);
    }
    event_free(daemon->pulse_timer);
}
