/* Carries out requeue_rules.h.
 *
 * A requeue is stored, then announced to the batch step, and sent to Slurm only once that step has
 * acknowledged, since it is the step that saves the job's output. One call to Slurm runs at a time.
 * Nothing here need survive a restart: Slurm requeues only the run that was decided on.
 */
#include "hub/jobs/requeuer.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/user.h"
#include "delivery/protocol.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/requeues.h"
#include "hub/jobs/requeue_rules.h"
#include "hub/jobs/steps.h"
#include "hub/slurm/helper.h"

#define SETTLE 50 /* lets reports that arrive together be judged together */
#define SLICE 10  /* the most that one run of the timer takes, beyond its first job */
#define POLL (SECOND / 2)
#define SLOW_POLL (10 * SECOND) /* for a running job whose node stays undrained */
#define ACKNOWLEDGE_WITHIN (10 * SECOND)
#define RESUME_WITHIN (2 * MINUTE)

/* One run of a job. Times are on the steady clock. */
struct candidate {
    int64_t key; /* of its batch step */
    UT_hash_handle hh;
    enum { DECIDING, ANNOUNCING, REQUEUEING, CONCLUDING } phase;
    int64_t due, cost, held_at, cause_at, phase_at;
    bool wants_slurm, has_job;
    struct slurm_job_record job;
    int64_t action;
    const char *message_id; /* of what the batch step is to show, with `text` */
    char *text;
    struct label name;
};

static struct {
    struct candidate *candidates, *calling;
    struct event *timer;
    struct slurm_call call;
} requeuer;

static void candidate_free(struct candidate *candidate)
{
    HASH_DEL(requeuer.candidates, candidate);
    if (requeuer.calling == candidate)
        requeuer.calling = NULL;
    free(candidate->text);
    free(candidate->job.required_nodes);
    free(candidate);
}

static void schedule(struct candidate *candidate, int64_t delay)
{
    candidate->due = min64(candidate->due, clock_steady() + delay);
    timer_hasten(requeuer.timer, delay);
}

/* Takes over `text`, which may be NULL. */
static void enter_phase(struct candidate *candidate, int phase, const char *id, char *text)
{
    free(candidate->text);
    candidate->text = text;
    candidate->message_id = id;
    candidate->phase = phase;
    candidate->phase_at = clock_steady();
}

/* `why` is NULL to say nothing. */
static void decline(struct candidate *candidate, const char *why)
{
    enter_phase(
        candidate, CONCLUDING, REQUEUE_DECLINED_ID,
        why ? text_format("rollcall: job %s is not requeued: %s\n", candidate->name.text, why)
            : NULL);
}

static void record_outcome(struct candidate *candidate, const char *outcome, const char *error)
{
    db_begin(true);
    db_action_set_outcome(candidate->action, outcome, error);
    db_commit();
    if (!error) {
        enter_phase(candidate, CONCLUDING, REQUEUE_DONE_ID, NULL);
        return;
    }
    log_info("job %s is not requeued: %s", candidate->name.text, error);
    decline(candidate, error);
}

static void take_requeue_result(struct candidate *candidate, const struct slurm_reply *reply,
                                const char *error)
{
    const struct slurm_result *result = reply && reply->results.count ? reply->results.at : NULL;
    if (!result) {
        record_outcome(candidate, "failed", text_or(error, "rollcall-slurm gave no result"));
        /* Slurm may have acted all the same, so the output is still to be saved. */
        candidate->message_id = REQUEUE_DONE_ID;
        text_replace(&candidate->text, "rollcall: Slurm has not confirmed the requeue\n");
    } else if (result->error) {
        record_outcome(candidate, "failed", result->error);
    } else if (result->skipped) {
        record_outcome(candidate, "skipped", "it has been ended or requeued in the meantime");
    } else {
        record_outcome(candidate, "done", NULL);
    }
}

static void on_slurm_reply(struct slurm_reply *reply, const char *error)
{
    struct candidate *candidate = requeuer.calling;
    requeuer.calling = NULL;
    timer_hasten(requeuer.timer, 0);
    if (!candidate)
        return;
    if (candidate->phase == REQUEUEING) {
        take_requeue_result(candidate, reply, error);
    } else if (reply) {
        candidate->has_job = true;
        free(candidate->job.required_nodes);
        candidate->job = (struct slurm_job_record){.uid = -1};
        array_each (job, &reply->jobs) {
            candidate->job = *job;
            job->required_nodes = NULL;
        }
    }
    candidate->wants_slurm = false;
    schedule(candidate, reply ? 0 : SECOND);
}

static void call_slurm(struct candidate *candidate)
{
    struct slurm_request request = {0};
    if (candidate->phase == REQUEUEING)
        request.requeue = (struct slurm_job_records){&candidate->job, 1};
    else
        request.jobs = (struct slurm_job_records){&candidate->job, 1};
    requeuer.calling = candidate;
    slurm_call_start(&requeuer.call, &request, SLURM_DEADLINE, on_slurm_reply);
}

/* A node that someone else had drained before it failed is out of service too. */
static enum drain_effect drain_effect(const char *hostlist)
{
    auto_names struct names names = {0};
    int64_t mode = hub_config()->drain;
    if (mode == DRAIN_OFF)
        return DRAIN_DISABLED;
    hostlist_expand(&names, text_or(hostlist, ""));
    array_each (name, &names) {
        const struct node *node = cluster_find(node_table(), *name);
        if (node && !node->in_scope && !node->drained)
            return DRAIN_DISABLED;
        if (!node || !(node->drained || (mode == DRAIN_DRY_RUN && node_would_drain(node))))
            return DRAIN_AWAITED;
    }
    return !names.count ? DRAIN_DISABLED : mode == DRAIN_ON ? DRAIN_EFFECTIVE : DRAIN_SIMULATED;
}

static const char *fault_code(const struct run_summary *run)
{
    const struct evidence *named = finding_evidence(run->fault, "node_fault");
    return named && named->text ? named->text : run->fault->code;
}

static const char *failure_verb(const struct run_summary *run)
{
    return run->cause == CAUSE_HANG ? "hung" : "crashed";
}

/* Only the evidence names the job and its owner, so that readers of the reason need no care. */
static int store_action(struct candidate *candidate, const struct step *script,
                        const struct requeue_facts *facts, int64_t number, bool dry_run)
{
    const struct run_summary *run = &facts->run;
    auto_findings struct findings evidence = {0};
    struct finding *failure = findings_add(
        &evidence, run->failure->code, SEVERITY_FAIL, run->failure->blame,
        "job %s of %s %s there (requeue %lld of at most %d)", candidate->name.text,
        user_name((uid_t)script->uid).text, failure_verb(run), (long long)number, MAX_REQUEUES);
    finding_set_nodes(failure, run->fault->nodes);
    finding_set_number(failure, "uid", script->uid);
    finding_set_number(failure, "job", script->job);
    finding_set_number(failure, "array_job", script->array_job);
    finding_set_number(failure, "array_task", script->array_task);
    finding_set_text(failure, "node_fault", fault_code(run));
    auto_free char *reason = text_format("a job %s there", failure_verb(run));
    log_info("%srequeue from %s: %s", dry_run ? "dry run: " : "", run->fault->nodes,
             failure->summary);
    db_begin(true);
    candidate->action = db_action_add(
        &(struct action_record){ACTION_REQUEUE, text_or(run->fault->nodes, ""), fault_code(run),
                                reason, "rollcall", &evidence, dry_run, .pending = !dry_run});
    db_requeue_add(script, candidate->action);
    return db_commit();
}

static bool requires_any(const struct slurm_job_record *job, const char *hostlist)
{
    auto_names struct names required = {0}, faulty = {0};
    hostlist_expand(&required, text_or(job->required_nodes, ""));
    hostlist_expand(&faulty, hostlist);
    array_each (name, &faulty)
        if (names_has(&required, *name))
            return true;
    return false;
}

static void announce(struct candidate *candidate, const struct run_summary *run, int64_t number)
{
    const char *code = fault_code(run);
    enter_phase(
        candidate, ANNOUNCING, REQUEUE_BEGUN_ID,
        text_format("rollcall: requeueing job %s (%lld of at most %d): it %s through a fault of "
                    "%.200s, now drained: %s (%s)\nrollcall:   %s\n",
                    candidate->name.text, (long long)number, MAX_REQUEUES, failure_verb(run),
                    run->fault->nodes, code_find(code)->meaning, code,
                    requires_any(&candidate->job, run->fault->nodes)
                        ? "Its --nodelist names that node, so it will wait for the repair. To run "
                          "elsewhere, clear ReqNodeList with scontrol update."
                        : "It will start again from the top of its script, on healthy nodes. Do "
                          "not submit it again."));
}

static int64_t age_of(int64_t *since, bool holds, int64_t now)
{
    *since = !holds ? 0 : *since ? *since : now;
    return holds ? now - *since : 0;
}

/* Returns when to run again, or -1 to forget the run. */
static int64_t decide(struct candidate *candidate, const struct step_report *script, int64_t now)
{
    const struct step *step = &script->step;
    const struct node *host = cluster_find(node_table(), script->node);
    CLEANUP(job_query_free)
    struct job_query query = {
        .name = {step->job, -1, -1}, .uid = step->uid, .generation = step->generation};
    job_query_load(&query);
    job_query_judge(&query);
    struct requeue_facts facts = {.run = requeue_summarize(&query, script),
                                  .uid = step->uid,
                                  .started = step->started -
                                             (host ? session_of(host)->clock_offsets[0] : 0),
                                  .requeues = db_requeues_before(step),
                                  .job = candidate->has_job ? &candidate->job : NULL};
    facts.held_for = age_of(&candidate->held_at, facts.run.script == SCRIPT_HELD, now);
    facts.cause_age = age_of(&candidate->cause_at, facts.run.cause, now);
    facts.drain = facts.run.cause ? drain_effect(facts.run.fault->nodes) : DRAIN_AWAITED;
    enum requeue_verdict verdict = requeue_decide(&facts);
    int64_t number = min64(facts.requeues, candidate->job.restarts) + 1;
    candidate->has_job = false;
    candidate->job.job = step->job;

    if (verdict == REQUEUE_IDLE || (host && host->down) || facts.held_for > REQUEUE_HOLD)
        return -1;
    if (verdict == REQUEUE_WAIT && !facts.run.cause) /* a fault comes with a report */
        return REQUEUE_BLAME_WAIT - facts.run.failed_ago - facts.held_for;
    if (verdict == REQUEUE_WAIT)
        return candidate->held_at || facts.cause_age < MINUTE ? POLL : SLOW_POLL;
    if (verdict == REQUEUE_ASK_SLURM) {
        candidate->wants_slurm = true;
        return SLOW_POLL;
    }
    if (verdict == REQUEUE_DRY_RUN)
        store_action(candidate, step, &facts, number, true);
    /* The hub may have been restarted just after its own requeue. */
    if (verdict == REQUEUE_NOT_RUNNING && names_has(&script->shown, REQUEUE_BEGUN_ID))
        enter_phase(candidate, CONCLUDING, REQUEUE_DONE_ID, NULL);
    else if (verdict != REQUEUE_NOW)
        decline(candidate, requeue_refusal(verdict));
    else if (store_action(candidate, step, &facts, number, false) < 0)
        decline(candidate, "Rollcall cannot write to its database");
    else
        announce(candidate, &facts.run, number);
    return 0;
}

/* Repeats the phase's message until it is acknowledged. Returns as decide does. */
static int64_t deliver(struct candidate *candidate, const struct step_report *script, int64_t now)
{
    const struct step *step = &script->step;
    bool shown = names_has(&script->shown, candidate->message_id);
    if (!shown && !script->ended && now - candidate->phase_at < ACKNOWLEDGE_WITHIN) {
        bool speaks = config_speaks_to(hub_config(), (uid_t)step->uid, step->partition);
        steps_send_command(
            script, &(struct node_command){COMMAND_SAY,
                                           .message = {.id = (char *)candidate->message_id,
                                                       .text = speaks ? candidate->text : NULL}});
        return RETRY_INTERVAL;
    }
    if (candidate->phase == CONCLUDING)
        return -1;
    if (script->ended) {
        record_outcome(candidate, "skipped", "it has ended in the meantime");
    } else if (!shown) {
        record_outcome(candidate, "failed", "its first node does not answer");
    } else {
        candidate->phase = REQUEUEING;
        candidate->wants_slurm = true;
    }
    return 0;
}

static int64_t advance(struct candidate *candidate, int64_t now)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0};
    if (candidate->wants_slurm)
        return SLOW_POLL;
    steps_load(candidate->key, &reports);
    if (!reports.count) {
        if (candidate->phase == ANNOUNCING)
            record_outcome(candidate, "skipped", "its records have been deleted");
        return -1;
    }
    const struct step_report *script = reports.at;
    const struct step *step = &script->step;
    if (candidate->phase != DECIDING)
        return deliver(candidate, script, now);
    if (script->ended || requeue_is_settled(&script->shown))
        return -1;
    candidate->name =
        job_name_text(&(struct job_name){step->array_job ? step->array_job : step->job,
                                         step->array_job ? step->array_task : -1, -1});
    if (db_requeue_is_done(step->job, step->uid, step->generation))
        enter_phase(candidate, CONCLUDING, REQUEUE_DONE_ID, NULL);
    else if (requeue_applies(step, hub_config()->requeue_partitions))
        return decide(candidate, script, now);
    else if (script->script_held) /* the node has another config */
        decline(candidate, NULL);
    else
        return -1;
    return 0;
}

static void on_timer(void)
{
    struct candidate *candidate, *next;
    int64_t began = clock_steady();
    HASH_ITER (hh, requeuer.candidates, candidate, next) {
        int64_t now = clock_steady();
        if (now >= candidate->due && now < began + SLICE) {
            int64_t delay = advance(candidate, now);
            if (delay < 0) {
                candidate_free(candidate);
                continue;
            }
            candidate->cost = clock_steady() - now;
            candidate->due = now + (delay ? max64(delay, 4 * candidate->cost) : 0);
        }
        if (candidate->wants_slurm && !requeuer.call.worker)
            call_slurm(candidate);
        timer_hasten(requeuer.timer, max64(candidate->due - clock_steady(), 1));
    }
}

static void notice_script(int64_t key)
{
    struct candidate *candidate;
    HASH_FIND(hh, requeuer.candidates, &key, sizeof key, candidate);
    if (!candidate) {
        candidate = xcalloc(1, sizeof *candidate);
        candidate->key = key;
        candidate->due = INT64_MAX;
        HASH_ADD(hh, requeuer.candidates, key, sizeof key, candidate);
    }
    schedule(candidate, max64(SETTLE, 4 * candidate->cost));
}

void requeuer_notice(const struct step *step)
{
    int64_t key = requeuer.timer ? db_step_batch_key(step) : 0;
    if (key)
        notice_script(key);
}

void requeuer_open(void)
{
    requeuer.timer = hub_timer(on_timer);
    db_troubled_scripts_each(clock_wall() - RESUME_WITHIN, notice_script);
}

void requeuer_close(void)
{
    struct candidate *candidate, *next;
    worker_cancel(requeuer.call.worker);
    HASH_ITER (hh, requeuer.candidates, candidate, next)
        candidate_free(candidate);
    event_free(requeuer.timer);
    memset(&requeuer, 0, sizeof requeuer);
}
