#include "node/ranks/stall.h"

#include "ipc/step.h"

#define FIRST_INSPECTION (2 * SECOND)
#define MAX_INSPECTION_INTERVAL (15 * SECOND)
#define FIRST_REPORT (STILL_AFTER + SECOND / 2)
#define MAX_REPORT_INTERVAL (10 * MINUTE) /* of a rank */
#define MIN_STEP_INTERVAL (3 * SECOND)
#define MAX_STEP_INTERVAL MINUTE
#define KEEP_FINISHED (10 * SECOND)
#define KEEP_DEAD HOUR

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    return min64(max64(value, least), most);
}

int64_t stall_slow_interval(int64_t stall_after)
{
    return clamp(stall_after / 8, POLL_INTERVAL, MAX_INSPECTION_INTERVAL);
}

static bool is_paused(enum process_state state)
{
    return state == PROCESS_STOPPED || state == PROCESS_TRACED;
}

/* When the stall began, or 0 if the rank is not stalled. A death is reported once. */
static int64_t stalled_since(const struct rank_progress *rank)
{
    if (rank->exited_at)
        return rank->tracked && !rank->finished && !rank->report_at ? rank->exited_at : 0;
    if (rank->activity.state == PROCESS_STOPPED || rank->activity.state == PROCESS_BLOCKED)
        return rank->activity.since;
    return rank->waiting || rank->activity.only_polls ? rank->moved_at : 0;
}

void stall_take_counters(struct rank_progress *rank, uint64_t calls, uint64_t polls, bool waiting,
                         int64_t now)
{
    if (calls != rank->calls || waiting != rank->waiting) {
        rank->moved_at = now;
        rank->activity = (struct activity){0};
        rank->report_at = 0;
    }
    rank->calls = calls;
    rank->polls = polls;
    rank->waiting = waiting;
}

bool stall_has_ended(const struct rank_progress *before, const struct rank_progress *after,
                     struct stall_timeouts timeouts, int64_t now)
{
    int64_t lasted = before->report_at ? now - stalled_since(before) : 0;
    return after->moved_at == now && lasted >= min64(timeouts.stall_after, CHECK_IN);
}

bool stall_should_inspect(const struct rank_progress *rank, struct stall_timeouts timeouts,
                          bool for_snapshot, int64_t now)
{
    int64_t still = now - rank->moved_at, slow = stall_slow_interval(timeouts.stall_after);
    int64_t interval = for_snapshot    ? POLL_INTERVAL / 2
                       : rank->tracked ? clamp(still / 8, POLL_INTERVAL, slow)
                                       : slow;
    return now - rank->activity.sampled_at >= interval - POLL_INTERVAL / 10 &&
           (still >= FIRST_INSPECTION || for_snapshot);
}

void stall_take_usage(struct rank_progress *rank, const struct usage *usage, int64_t now)
{
    enum process_state before = rank->activity.state;
    activity_update(&rank->activity, usage, rank->polls, now);
    enum process_state after = rank->activity.state;
    if (is_paused(before) && !is_paused(after)) /* the time that it was suspended does not count */
        rank->moved_at = now;
    if (before != after && (before > PROCESS_SLEEP || after > PROCESS_SLEEP))
        rank->report_at = 0;
}

/* The age of a stall at its next report. The hub can prove a deadlock at once, and reaches its
 * other verdicts at the timeouts. */
static int64_t next_report_age(const struct rank_progress *rank, struct stall_timeouts timeouts,
                               int64_t age)
{
    if (age < FIRST_REPORT && rank->tracked)
        return FIRST_REPORT;
    if (rank->in_init && age < timeouts.check_in && timeouts.check_in < timeouts.stall_after)
        return timeouts.check_in;
    if (age < timeouts.stall_after)
        return timeouts.stall_after;
    /* The ranks that it waits for reach the timeout a little later, so retry with a backoff. */
    return age + clamp((age - timeouts.stall_after) / 2, FIRST_REPORT, MAX_REPORT_INTERVAL);
}

bool stall_should_report(struct rank_progress *rank, struct stall_timeouts timeouts, int64_t now)
{
    int64_t since = stalled_since(rank);
    int64_t due = rank->report_at ? rank->report_at : since + next_report_age(rank, timeouts, 0);
    if (!since || now < due)
        return false;
    rank->report_at = since + next_report_age(rank, timeouts, now - since);
    return true;
}

bool stall_is_moving(const struct rank_progress *rank, int64_t now)
{
    return rank->tracked && !rank->exited_at && now - rank->moved_at < STILL_AFTER;
}

bool stall_has_expired(const struct rank_progress *rank, int64_t now)
{
    int64_t keep = !rank->tracked ? 0 : rank->finished ? KEEP_FINISHED : KEEP_DEAD;
    return rank->exited_at && now - rank->exited_at > keep;
}

int64_t stall_poll_interval(const struct rank_progress *rank, struct stall_timeouts timeouts,
                            int64_t now)
{
    bool fast = rank->tracked && (!rank->exited_at || now - rank->exited_at < KEEP_FINISHED);
    return fast ? POLL_INTERVAL : stall_slow_interval(timeouts.stall_after);
}

bool stall_limiter_allows(struct stall_limiter *limiter, int64_t now)
{
    bool backoff = limiter->some_move;
    limiter->some_move = false;
    if (!limiter->due || now < limiter->last_at + (backoff ? limiter->interval : MIN_STEP_INTERVAL))
        return false;
    limiter->interval =
        clamp(backoff ? 2 * limiter->interval : 0, MIN_STEP_INTERVAL, MAX_STEP_INTERVAL);
    limiter->last_at = now;
    limiter->due = false;
    return true;
}

bool stall_limiter_allows_search(struct stall_limiter *limiter, int64_t now)
{
    if (now < limiter->search_at)
        return false;
    limiter->search_interval =
        clamp(2 * limiter->search_interval, MIN_STEP_INTERVAL, MAX_REPORT_INTERVAL);
    limiter->search_at = now + limiter->search_interval;
    return true;
}
