/* Gets a running step's verdict to its user, once.
 *
 * The hub gathers the step's nodes for a moment, so that it can speak for all of them, and then has
 * one slurmstepd print. That node reports what it printed. If it ends first, the next is asked;
 * when none is left, srun asks for the rest as it exits.
 */
#include <search.h>

#include "base/clock.h"
#include "hub.h"

#define SETTLE 20 /* lets the reports of one moment be judged together */
#define GATHER (3 * SECOND / 2)
#define REPEAT SECOND
#define PATIENCE 3 /* orders to one node before the next is asked */
#define MAX_TRIES 12

struct watch {
    int64_t key; /* first, for the tree */
    TAILQ_ENTRY(watch) link;
    struct hub *hub;
    struct event *timer;
    int64_t gathering_since, ordered_at, cost;
    int tries;
    char speaker[MAX_HOST_NAME + 1];
};

static int compare_watches(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void watch_end(struct watch *watch)
{
    tdelete(watch, &watch->hub->watches_by_step, compare_watches);
    TAILQ_REMOVE(&watch->hub->watches, watch, link);
    if (watch->timer)
        event_free(watch->timer);
    free(watch);
}

static const struct part *choose_speaker(const struct watch *watch, const struct parts *parts)
{
    const struct part *speaker = NULL;
    int passed_over = watch->tries / PATIENCE;
    array_each (part, parts)
        if (part_can_speak(part) && (!speaker || passed_over-- > 0))
            speaker = part;
    return speaker;
}

static void order_say(struct hub *hub, const struct part *speaker, const struct findings *findings,
                      bool end)
{
    struct node *node = cluster_find(&hub->cluster, speaker->node);
    if (!node)
        return;
    json_object *order = json_object_new_object();
    json_set_text(order, "type", "say");
    json_set_number(order, "job", speaker->step.job);
    json_set_number(order, "restart", speaker->step.restart);
    json_set_number(order, "step", speaker->step.id);
    json_set_flag(order, "end", end);
    json_set_findings(order, findings);
    roster_order(node, order);
}

static bool must_end(const struct hub *hub, const struct parts *parts)
{
    const struct step *step = &parts->at[0].step;
    bool failed = false;
    array_each (part, parts)
        failed |= findings_reach(&part->findings, SEVERITY_FAIL);
    return failed && step->strict && step_has_ranks(step) &&
           config_speaks_to(&hub->service.config, (uid_t)step->uid, step->partition);
}

/* Returns when to look again, or 0 if only another report can bring news. */
static int64_t tell(struct watch *watch, const struct parts *parts, int64_t now)
{
    struct hub *hub = watch->hub;
    auto_findings struct findings findings = {0};
    jobs_verdict(hub, parts, &findings);
    jobs_keep_untold(hub, &parts->at[0].step, &findings);
    bool end = must_end(hub, parts);
    if ((!findings.count && !end) || watch->tries >= MAX_TRIES || verdict_has_ended(parts))
        return 0;

    if (!watch->gathering_since) {
        watch->gathering_since = now;
        jobs_flush(hub, parts);
    }
    if (!verdict_launch_is_in(parts) && now < watch->gathering_since + GATHER)
        return watch->gathering_since + GATHER;
    const struct part *speaker = choose_speaker(watch, parts);
    if (!speaker)
        return 0;
    /* Until the last speaker has ended, it may yet report that it printed. */
    array_each (part, parts)
        if (text_equal(part->node, watch->speaker) && !part->ended &&
            now < watch->ordered_at + REPEAT)
            return watch->ordered_at + REPEAT;
    order_say(hub, speaker, &findings, end);
    text_set(watch->speaker, speaker->node);
    watch->tries++;
    watch->ordered_at = now;
    return now + REPEAT;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct watch *watch = context;
    struct parts parts = {0};
    int64_t now = clock_steady();
    jobs_load(watch->hub, watch->key, &parts);
    int64_t due = parts.count ? tell(watch, &parts, now) : 0;
    parts_free(&parts);
    watch->cost = clock_steady() - now;
    if (due)
        timer_set(watch->timer, due - now);
    else
        watch_end(watch);
}

static struct watch *watch_begin(struct hub *hub, int64_t key)
{
    struct watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct watch){.key = key, .hub = hub};
    TAILQ_INSERT_TAIL(&hub->watches, watch, link);
    watch->timer = evtimer_new(hub->service.base, on_timer, watch);
    if (watch->timer && tsearch(watch, &hub->watches_by_step, compare_watches))
        return watch;
    watch_end(watch);
    return NULL;
}

void teller_notice(struct hub *hub, int64_t key, bool troubled)
{
    struct watch **known = tfind(&key, &hub->watches_by_step, compare_watches);
    struct watch *watch = known ? *known : troubled ? watch_begin(hub, key) : NULL;
    /* A step of thousands of nodes is not judged again for each of them. */
    if (watch)
        timer_hasten(watch->timer, max64(SETTLE, 4 * watch->cost));
}

void teller_close(struct hub *hub)
{
    while (!TAILQ_EMPTY(&hub->watches))
        watch_end(TAILQ_FIRST(&hub->watches));
}
