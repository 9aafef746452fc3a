/* Judges a job in rounds: a snapshot from all of its nodes, and a verdict on each of its worlds.
 *
 * A round begins when a node says that ranks are held, or a user asks. While a verdict stands,
 * rounds go on, ever more rarely. A proof counts only once two rounds agree on it, and a run is
 * ended only in a third, after its verdict has been stored.
 */
#include <stdio.h>

#include "base/clock.h"
#include "hang/verdict_state.h"
#include "hub.h"
#include "job/check_in.h"

#define GATHER (SECOND / 4) /* the nodes' words of one moment */
#define CONFIRM_AFTER (3 * SECOND / 2)
#define CANCEL_AFTER (SECOND / 2)
#define LEAST_GAP (SECOND / 2)
#define GAP_PER_NODE 50 /* so that one job's rounds bring at most 20 answers a second */
#define FIRST_REPEAT (4 * SECOND)
#define RAREST_REPEAT MINUTE
#define REFRESH_WAIT (7 * SECOND / 2)
#define MAX_PROOFS 16

struct vigil {
    LIST_ENTRY(vigil) link;
    struct hub *hub;
    int64_t job, generation;
    struct event *timer;
    struct canvass *canvass;
    struct worker *asking; /* Slurm, for why the job ended */
    bool wanted;
    int64_t asked_slurm_at;
    int64_t began, judged, quiet_until, repeat,
        again; /* `judged` is when the last whole round began */
    uint64_t proofs[MAX_PROOFS], earlier[MAX_PROOFS];
    int64_t earlier_at;
    size_t proof_count;
    struct observations observations; /* from the last round */
    bool all_answered;
};

static void vigil_free(struct vigil *vigil)
{
    LIST_REMOVE(vigil, link);
    canvass_free(vigil->canvass);
    worker_cancel(vigil->asking);
    event_free(vigil->timer);
    observations_free(&vigil->observations);
    free(vigil);
}

/* A proof from an earlier run under this job id confirms nothing. */
static void load(struct vigil *vigil, struct inquiry *inquiry)
{
    inquiry_begin_latest(vigil->hub, vigil->job, inquiry);
    inquiry_load(vigil->hub, inquiry);
    if (inquiry->generation != vigil->generation)
        memset(vigil->earlier, 0, sizeof vigil->earlier);
    vigil->generation = inquiry->generation;
}

static bool is_confirmed(struct vigil *vigil, uint64_t proof)
{
    bool seen = false;
    for (size_t i = 0; i < MAX_PROOFS; i++)
        seen |= vigil->earlier[i] == proof;
    vigil->proofs[vigil->proof_count++ % MAX_PROOFS] = proof;
    if (!seen || vigil->began - vigil->earlier_at < SECOND)
        vigil->again = min64(vigil->again, CONFIRM_AFTER);
    return seen && vigil->began - vigil->earlier_at >= SECOND;
}

static void cancel(struct hub *hub, const struct named_world *named, const struct step *step)
{
    array_each (name, &named->world.nodes) {
        struct node *node = cluster_find(&hub->cluster, *name);
        json_object *order = node ? json_object_new_object() : NULL;
        json_set_text(order, "type", "cancel");
        json_set_number(order, "job", named->job);
        json_set_number(order, "uid", step->uid);
        json_set_text(order, "world", named->name);
        if (node)
            roster_order(node, order);
    }
}

/* What is known of the nodes may say why a job that has done its part is stuck. */
static void add_node_evidence(struct hub *hub, const struct world *world, struct finding *finding)
{
    struct node_lookup around = roster_surroundings(hub);
    auto_findings struct findings unwell = {0};
    auto_names struct names nodes = {0};
    if (!finding || finding->severity < SEVERITY_FAIL || finding->blame == BLAME_JOB)
        return;
    array_each (name, &world->nodes)
        names_add(&nodes, *name);
    array_each (name, &world->silent)
        names_add(&nodes, *name);
    auto_free char *list = hostlist_fold(&nodes);
    allocation_explain(list, &around, &unwell);
    findings_redact(&unwell, hub, (uid_t)-1);
    array_each (fault, &unwell)
        finding_advise(finding, "Also, %s (%s).", fault->summary, fault->code);
}

static void tell(struct vigil *vigil, const struct inquired *step, const struct findings *note)
{
    auto_buf struct buf lines = {0};
    findings_render(note, &lines);
    teller_say(vigil->hub, &step->reports, &vigil->canvass->silent, &lines);
}

static void judge_world(struct vigil *vigil, const struct named_world *named,
                        const struct inquired *inquired)
{
    struct hub *hub = vigil->hub;
    const struct step *step = &inquired->reports.at[0].step;
    struct hang_limits limits = {hub->service.config.stall_after, step->check_in};
    auto_findings struct findings notes = {0};
    const struct finding *last = NULL;
    struct hang_verdict verdict;
    struct verdict_state course;
    jobs_load_notes(hub, inquired->key, &notes);
    array_each (note, &notes)
        last = text_equal(note->subject, named->name) ? note : last;
    hang_judge(&named->world, limits, true, &verdict);
    if (verdict.proof && !is_confirmed(vigil, verdict.proof)) {
        findings_free(&verdict.findings);
        hang_judge(&named->world, (struct hang_limits){INT64_MAX}, false, &verdict);
    }
    struct finding *found = verdict.findings.at;
    bool ends = verdict.proof && (step->hang_cancel || hub->service.config.cancel_hung);
    finding_set_subject(found, named->name);
    add_node_evidence(hub, &named->world, found);
    if (ends) {
        finding_advise(found, "Rollcall now ends this MPI run, as was asked.");
        finding_set_number(found, "cancelled", 1);
        vigil->again =
            min64(vigil->again,
                  last && finding_evidence(last, "cancelled") ? FIRST_REPEAT : CANCEL_AFTER);
    }
    if (ends && last && finding_evidence(last, "cancelled"))
        cancel(hub, named, step);

    verdict_state_follow(last, &named->world, found, &course);
    const struct finding *note = course.note.at;
    bool long_wait = note && note->severity == SEVERITY_WARN;
    course.tell &= !long_wait || !jobs_was_told(hub, step, note->code, SEVERITY_WARN);
    if (course.changed) {
        store_begin(&hub->store, ends);
        jobs_note(hub, inquired->key, named->name, &course.note);
        if (long_wait)
            jobs_mark_told(hub, inquired->key, step, note->code);
        course.tell &= record_commit(hub) == 0;
    }
    if (course.tell)
        tell(vigil, inquired, &course.note);
    if (course.tell && step->strict && text_after(note->code, "launch."))
        teller_notice(hub, inquired->key, true);
    if (note && !text_equal(note->code, CODE_HANG_RECOVERED))
        vigil->again = min64(vigil->again, vigil->repeat);
    findings_free(&course.note);
    findings_free(&verdict.findings);
}

static void schedule(struct vigil *vigil)
{
    int64_t rest = max64(vigil->quiet_until - clock_steady(), 0);
    if (!vigil->canvass)
        timer_set(vigil->timer, min64(vigil->wanted ? max64(rest, GATHER) : INT64_MAX,
                                      vigil->again < DAY ? vigil->again : max64(rest, SECOND)));
}

static void on_answers(void *context)
{
    struct vigil *vigil = context;
    CLEANUP(inquiry_free) struct inquiry inquiry = {0};
    CLEANUP(worlds_free) struct worlds worlds = {0};
    int64_t per_node = GAP_PER_NODE * (int64_t)vigil->canvass->nodes.count;
    load(vigil, &inquiry);
    worlds_read(&worlds, vigil->canvass);
    observations_free(&vigil->observations);
    vigil->all_answered = !vigil->canvass->silent.count;
    json_each (answer, vigil->canvass->answers) {
        vigil->all_answered &= json_list(answer, "observations") != NULL;
        observations_read(&vigil->observations, answer);
    }
    vigil->again = DAY;
    vigil->repeat = max64(min64(max64(2 * vigil->repeat, FIRST_REPEAT), RAREST_REPEAT), per_node);
    array_each (named, &worlds)
        for (const struct inquired *step = inquiry.steps; step < inquiry.steps + inquiry.count;
             step++)
            if (step_job(&step->reports.at[0].step) == named->job &&
                step->reports.at[0].step.id == named->step && !verdict_has_ended(&step->reports))
                judge_world(vigil, named, step);
    if (vigil->began - vigil->earlier_at >= SECOND) {
        memcpy(vigil->earlier, vigil->proofs, sizeof vigil->proofs);
        vigil->earlier_at = clock_steady();
    }
    memset(vigil->proofs, 0, sizeof vigil->proofs);
    vigil->judged = vigil->began;
    vigil->quiet_until = clock_steady() + max64(LEAST_GAP, per_node);
    canvass_free(vigil->canvass);
    vigil->canvass = NULL;
    requests_wake(vigil->hub, TOPIC_JOBS);
    schedule(vigil);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct vigil *vigil = context;
    CLEANUP(inquiry_free) struct inquiry inquiry = {0};
    auto_names struct names nodes = {0};
    if (vigil->wanted || vigil->again < DAY)
        load(vigil, &inquiry);
    auto_json json_object *order = inquiry_order(&inquiry, "snapshot", &nodes);
    vigil->wanted = false;
    vigil->began = clock_steady();
    vigil->canvass =
        nodes.count ? canvass_begin(vigil->hub, &nodes, order, SNAPSHOT_WAIT, on_answers, vigil)
                    : NULL;
    if (!vigil->canvass && vigil->asking)
        timer_set(vigil->timer, SECOND);
    else if (!vigil->canvass)
        vigil_free(vigil);
}

static struct vigil *find(struct hub *hub, int64_t job)
{
    struct vigil *vigil;
    LIST_FOREACH (vigil, &hub->vigils, link)
        if (vigil->job == job)
            return vigil;
    return NULL;
}

static struct vigil *want_round(struct hub *hub, int64_t job)
{
    struct vigil *vigil = find(hub, job);
    if (!vigil && (vigil = malloc(sizeof *vigil))) {
        *vigil = (struct vigil){.hub = hub,
                                .job = job,
                                .again = DAY,
                                .timer = evtimer_new(hub->service.base, on_timer, vigil)};
        if (!vigil->timer) {
            free(vigil);
            return NULL;
        }
        LIST_INSERT_HEAD(&hub->vigils, vigil, link);
    }
    if (vigil)
        vigil->wanted = true;
    return vigil;
}

void vigil_begin(struct hub *hub, int64_t job)
{
    struct vigil *vigil = want_round(hub, job);
    if (vigil && !vigil->canvass)
        timer_hasten(vigil->timer, max64(vigil->quiet_until - clock_steady(), GATHER));
}

bool vigil_refresh(struct request *request, const struct inquiry *inquiry)
{
    for (const struct inquired *step = inquiry->steps; step < inquiry->steps + inquiry->count;
         step++) {
        int64_t job = step_job(&step->reports.at[0].step);
        if (verdict_has_ended(&step->reports) ||
            (step->reports.at[0].step.node_count >= LARGE_NODE_COUNT &&
             step->reports.at[0].launch == LAUNCH_FAILED))
            continue;
        struct vigil *vigil =
            request->asked ? find(request->hub, job) : want_round(request->hub, job);
        if (vigil && !request->asked && !vigil->canvass)
            timer_hasten(vigil->timer, min64(vigil->began + LEAST_GAP - clock_steady(), LEAST_GAP));
        request->asked = true;
        return vigil && vigil->judged < request->arrived &&
               request_wait(request, TOPIC_JOBS, REFRESH_WAIT);
    }
    return false;
}

const struct observations *vigil_observations(struct hub *hub, int64_t job, int64_t since,
                                              bool *whole)
{
    const struct vigil *vigil = find(hub, job);
    bool fresh = vigil && vigil->judged >= since;
    *whole = fresh && vigil->all_answered;
    return fresh ? &vigil->observations : NULL;
}

static void on_slurms_word(void *context, const struct work_done *done)
{
    struct vigil *vigil = context;
    CLEANUP(inquiry_free) struct inquiry inquiry = {0};
    vigil->asking = NULL;
    if (!text_after(buf_text(&done->output), "TimeLimit") &&
        !strstr(buf_text(&done->output), "TIMEOUT"))
        return;
    load(vigil, &inquiry);
    store_begin(&vigil->hub->store, false);
    for (const struct inquired *step = inquiry.steps; step < inquiry.steps + inquiry.count;
         step++) {
        auto_findings struct findings notes = {0};
        int64_t ended = step_reports_ended(&step->reports);
        jobs_load_notes(vigil->hub, step->key, &notes);
        array_each (note, &notes) {
            if (!verdict_state_is_note(note) || step_job(&step->reports.at[0].step) != vigil->job ||
                (ended && clock_wall() - ended > MINUTE))
                continue;
            finding_set_text(note, "ending", "time-limit");
            jobs_note(vigil->hub, step->key, note->subject, &(struct findings){note, 1});
        }
    }
    record_commit(vigil->hub);
}

/* A node cannot tell a time limit from a cancel. */
void vigil_notice_end(struct hub *hub, int64_t job)
{
    struct vigil *vigil = find(hub, job);
    char id[24];
    if (!vigil || vigil->asking || vigil->again == DAY ||
        clock_steady() < vigil->asked_slurm_at + SECOND)
        return;
    snprintf(id, sizeof id, "%lld", (long long)job);
    char squeue[] = SLURM_BIN_DIR "/squeue";
    char *argv[] = {squeue, "--noheader", "--states=all", "--format=%r %T", "--jobs", id, NULL};
    vigil->asked_slurm_at = clock_steady();
    vigil->asking = worker_run(&hub->service, argv, "", SLURM_DEADLINE, on_slurms_word, vigil);
}

void vigil_close(struct hub *hub)
{
    for (struct vigil *vigil = LIST_FIRST(&hub->vigils), *next; vigil; vigil = next) {
        next = LIST_NEXT(vigil, link);
        vigil_free(vigil);
    }
}
