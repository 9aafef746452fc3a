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
#define KEEP_WAITS (10 * MINUTE)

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

void stall_limiter_take_poll(struct stall_limiter *limiter, const struct rank_progress *before,
                             const struct rank_progress *after, struct stall_timeouts timeouts,
                             int64_t now)
{
    if (!before->report_at || after->moved_at != now)
        return;
    int64_t lasted = now - stalled_since(before);
    /* Only after a timeout can the user have been told of a hang. */
    if (lasted >= min64(timeouts.stall_after, CHECK_IN))
        stall_limiter_add(limiter, lasted >= timeouts.stall_after || before->in_init
                                       ? STALL_URGENT
                                       : STALL_ROUTINE);
    if (!stalled_since(before))
        return;
    /* Ranks that resume at about the same time have ended one wait. */
    struct ended_wait *latest = limiter->waits;
    if (now - latest->ended_at > STILL_AFTER) {
        memmove(latest + 1, latest, sizeof limiter->waits - sizeof *latest);
        *latest = (struct ended_wait){now};
    }
    latest->length = max64(latest->length, lasted);
}

/* It goes by the second longest, so that one checkpoint does not make a deadlock look routine. */
int64_t stall_usual_wait(const struct stall_limiter *limiter, int64_t now)
{
    int64_t longest = 0, second = 0;
    for (size_t i = 0; i < COUNT(limiter->waits) && now - limiter->waits[i].ended_at < KEEP_WAITS;
         i++) {
        second = max64(second, min64(longest, limiter->waits[i].length));
        longest = max64(longest, limiter->waits[i].length);
    }
    return second + second / 8;
}

bool stall_is_sentinel(int64_t node_index, int64_t node_count)
{
    return node_count <= MAX_SENTINELS || node_index % ((node_count - 1) / MAX_SENTINELS + 1) == 0;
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

/* The age at which a stall is next reported as urgent, or 0 if there is none left. The hub can
 * prove a deadlock at once, and reaches its other verdicts at the timeouts. */
static int64_t next_urgent_age(const struct rank_progress *rank, struct stall_timeouts timeouts,
                               int64_t age)
{
    int64_t usual = rank->exited_at ? 0 : min64(timeouts.usual, timeouts.stall_after);
    int64_t first = rank->tracked ? max64(usual, FIRST_REPORT) : 0;
    if (age < first && !(rank->in_init && age < timeouts.check_in && timeouts.check_in < usual))
        return first;
    if (rank->in_init && age < timeouts.check_in && timeouts.check_in < timeouts.stall_after)
        return timeouts.check_in;
    return age < timeouts.stall_after ? timeouts.stall_after : 0;
}

static void schedule_report(struct rank_progress *rank, struct stall_timeouts timeouts,
                            int64_t since, int64_t age)
{
    int64_t next = next_urgent_age(rank, timeouts, age);
    /* The ranks that it waits for reach the timeout a little later, so retry with a backoff. */
    int64_t retry = clamp((age - timeouts.stall_after) / 2, FIRST_REPORT, MAX_REPORT_INTERVAL);
    rank->report_at = since + (next ? next : age + retry);
    rank->report_is_urgent = next;
}

enum stall_report stall_should_report(struct rank_progress *rank, struct stall_timeouts timeouts,
                                      int64_t now)
{
    int64_t since = stalled_since(rank);
    int64_t first = since + (rank->tracked ? FIRST_REPORT : next_urgent_age(rank, timeouts, 0));
    if (!since || now < (rank->report_at ? rank->report_at : first))
        return STALL_NONE;
    bool urgent = rank->report_at ? rank->report_is_urgent
                                  : now - since >= next_urgent_age(rank, timeouts, 0);
    schedule_report(rank, timeouts, since, now - since);
    return urgent ? STALL_URGENT : STALL_ROUTINE;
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

void stall_limiter_add(struct stall_limiter *limiter, enum stall_report report)
{
    if (report > limiter->due && !(report == STALL_ROUTINE && limiter->mutes_routine))
        limiter->due = report;
}

enum stall_report stall_limiter_allows(struct stall_limiter *limiter, int64_t now)
{
    enum stall_report due = limiter->due;
    bool backoff = limiter->some_move;
    int64_t gap = backoff                                            ? limiter->interval
                  : due == STALL_URGENT && limiter->last_was_routine ? 0
                                                                     : MIN_STEP_INTERVAL;
    limiter->some_move = false;
    if (!due || now < limiter->last_at + gap)
        return STALL_NONE;
    limiter->interval =
        clamp(backoff ? 2 * limiter->interval : 0, MIN_STEP_INTERVAL, MAX_STEP_INTERVAL);
    limiter->last_at = now;
    limiter->last_was_routine = due == STALL_ROUTINE;
    limiter->due = STALL_NONE;
    return due;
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
