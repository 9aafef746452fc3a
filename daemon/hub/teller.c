/* Gets a running step's verdict to its user, once.
 *
 * The hub gathers the step's nodes for a moment, so that it can speak for all of them, and then has
 * one slurmstepd print. That node reports what it printed. If it ends first, the next is asked;
 * when none is left, srun asks for the rest as it exits. mpirun's srun does not fail, and Open
 * MPI's is not even heard, so there the batch step or salloc speaks. A script that fails has the
 * last word for all of its job's steps.
 */
#include <search.h>

#include "base/clock.h"
#include "crash/death.h"
#include "hub.h"

#define SETTLE 20 /* lets the reports of one moment be judged together */
#define GATHER (3 * SECOND / 2)
#define GATHER_HELD 500 /* while nodes wait for it, and are few enough to be heard by then */
#define FEW_NODES 64
#define LOOK_AFTER (5 * SECOND / 2)
#define REPEAT SECOND
#define PATIENCE 3 /* orders to one node before the next is asked */
#define MAX_TRIES 12

struct watch {
    int64_t key; /* first, for the tree */
    TAILQ_ENTRY(watch) link;
    struct hub *hub;
    struct event *timer;
    int64_t gathering_since, crashed_at, ordered_at, cost;
    int64_t released; /* the speaker's hold */
    bool looked;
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

/* A node that is held cannot end before it has spoken. */
static const struct part *choose_speaker(const struct watch *watch, const struct parts *parts)
{
    const struct part *speaker = NULL;
    int passed_over = watch->tries / PATIENCE;
    array_each (part, parts)
        if (part->holding && !part->ended && !passed_over)
            return part;
    array_each (part, parts)
        if (part_can_speak(part) && (!speaker || passed_over-- > 0))
            speaker = part;
    return speaker;
}

static void order_say(struct hub *hub, const struct part *speaker, const struct findings *findings,
                      bool end, bool release)
{
    json_object *order = json_object_new_object();
    json_set_flag(order, "end", end);
    json_set_number(order, "release", release ? speaker->holding : 0);
    json_set_findings(order, findings);
    jobs_order(hub, speaker, "say", order);
}

static void release_holders(struct hub *hub, const struct parts *parts, const struct part *except)
{
    array_each (part, parts)
        if (part->holding && !part->ended && part != except)
            order_say(hub, part, &(struct findings){0}, false, true);
}

static void mark_told(struct hub *hub, int64_t key, const struct step *step,
                      const struct findings *findings)
{
    store_begin(&hub->store, false);
    array_each (finding, findings)
        jobs_mark_told(hub, key, step, finding->code);
    record_commit(hub);
}

static void find_last_word(struct hub *hub, const struct step *script, struct findings *out)
{
    CLEANUP(inquiry_free)
    struct inquiry inquiry = {.name = {script->job, -1, -1}, .uid = script->uid};
    inquiry_load(hub, &inquiry);
    inquiry_judge(hub, &inquiry);
    for (struct inquired *step = inquiry.steps; step < inquiry.steps + inquiry.count; step++) {
        const struct step *own = &step->parts.at[0].step;
        if (step_job(own) == script->job && own->restart == script->restart)
            jobs_keep_untold(hub, own, &step->findings);
        else
            findings_free(&step->findings);
    }
    inquiry_collect(&inquiry, out);
}

/* Fills `untold`, and says whether the step must be ended. */
static bool judge(const struct watch *watch, const struct parts *parts, struct findings *untold)
{
    struct hub *hub = watch->hub;
    const struct step *step = &parts->at[0].step;
    if (!step_has_ranks(step) && part_has_failed_task(&parts->at[0]))
        find_last_word(hub, step, untold);
    else
        jobs_verdict(hub, watch->key, parts, untold);
    bool end = findings_have(untold, "launch.", SEVERITY_FAIL) && step->strict &&
               step_has_ranks(step) && !verdict_has_ended(parts) &&
               config_speaks_to(&hub->service.config, (uid_t)step->uid, step->partition);
    jobs_keep_untold(hub, step, untold);
    return end;
}

/* A step that dies soon is left to srun, which can count the ranks that followed. Of a rank that
 * was killed, the nodes are asked whether the others live on. Returns when to look again, or 0. */
static int64_t put_off_crash(struct watch *watch, const struct parts *parts,
                             struct findings *untold, int64_t now)
{
    bool undecided = !watch->looked && death_is_undecided(parts);
    if (!step_has_ranks(&parts->at[0].step) || parts->at[0].proxy ||
        (!undecided && !findings_have(untold, "crash.", SEVERITY_WARN)))
        return 0;
    if (!watch->crashed_at) {
        watch->crashed_at = now;
        jobs_flush(watch->hub, parts);
    }
    int64_t due = watch->crashed_at + (undecided ? LOOK_AFTER : GATHER);
    if (now < due && findings_have(untold, "crash.", SEVERITY_WARN) &&
        !findings_have(untold, "launch.", SEVERITY_WARN))
        findings_free(untold); /* the nodes' faults go with the crash */
    if (now < due)
        return due;
    watch->looked |= undecided;
    array_each (part, parts)
        if (undecided && !part->ended)
            jobs_order(watch->hub, part, "look", json_object_new_object());
    return 0;
}

static int64_t gather(struct watch *watch, const struct parts *parts, int64_t now)
{
    bool held = false;
    if (!watch->gathering_since) {
        watch->gathering_since = now;
        jobs_flush(watch->hub, parts);
    }
    /* A failed task makes srun ask, so its node need not wait, and the hub need not hurry. */
    array_each (part, parts) {
        bool srun_asks = step_has_ranks(&part->step) && !part->proxy && part_has_failed_task(part);
        if (part->holding && !part->ended && srun_asks && !part->step.strict &&
            !verdict_launch_is_in(parts))
            order_say(watch->hub, part, &(struct findings){0}, false, true);
        held |= part->holding && !srun_asks;
    }
    int64_t due = watch->gathering_since +
                  (held && parts->at[0].step.node_count <= FEW_NODES ? GATHER_HELD : GATHER);
    if (!verdict_launch_is_in(parts) && now < due)
        return due;
    /* Until the last speaker has ended, it may yet report that it printed. */
    array_each (part, parts)
        if (text_equal(part->node, watch->speaker) && !part->ended &&
            now < watch->ordered_at + REPEAT)
            return part->holding > watch->released ? 0 : watch->ordered_at + REPEAT;
    return 0;
}

static void tell_through_job(const struct watch *watch, const struct step *step,
                             const struct findings *untold)
{
    struct parts script = {0};
    auto_buf struct buf lines = {0};
    bool told;
    findings_render(untold, &lines);
    jobs_load(watch->hub, jobs_batch_of(watch->hub, step), &script);
    if (!script.count)
        told = slurm_notify(watch->hub, step_job(step), buf_text(&lines));
    else if ((told = part_can_speak(&script.at[0])))
        order_say(watch->hub, &script.at[0], untold, false, false);
    if (told)
        mark_told(watch->hub, watch->key, step, untold);
    parts_free(&script);
}

/* Returns when to look again, or 0 if only another report can bring news. */
static int64_t tell(struct watch *watch, const struct parts *parts, int64_t now)
{
    struct hub *hub = watch->hub;
    const struct step *step = &parts->at[0].step;
    auto_findings struct findings untold = {0};
    if (verdict_has_ended(parts) && !parts->at[0].proxy)
        return 0;
    bool end = judge(watch, parts, &untold);
    int64_t due = put_off_crash(watch, parts, &untold, now);
    if ((!untold.count && !end) || watch->tries >= MAX_TRIES) {
        release_holders(hub, parts, NULL);
        return due;
    }
    if ((due = gather(watch, parts, now)))
        return due;
    const struct part *speaker = choose_speaker(watch, parts);
    if (untold.count && (step->unheard || (!speaker && parts->at[0].proxy)))
        tell_through_job(watch, step, &untold);
    if (!speaker)
        return 0;
    order_say(hub, speaker, &untold, end, true);
    release_holders(hub, parts, speaker);
    if (step->array_job) /* or its other tasks would speak before this one has reported */
        mark_told(hub, watch->key, step, &untold);
    text_set(watch->speaker, speaker->node);
    watch->tries++;
    watch->released = speaker->holding;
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
