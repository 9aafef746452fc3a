#include "hub/jobs/hang_actions.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hangs.h"
#include "hub/jobs/requeuer.h"
#include "hub/jobs/user_messages.h"
#include "ipc/rank_env.h"
#include "job/check_in.h"
#include "proto/library.h"

static void cancel(const struct world_verdict *world, const struct step *step)
{
    struct node_command command = {COMMAND_CANCEL, .step = {step_job(step), -1, -1, step->uid},
                                   .world = world->name};
    auto_names struct names nodes = {0};
    hostlist_expand(&nodes, text_or(world->nodes, ""));
    array_each (name, &nodes) {
        struct node *node = cluster_find(node_table(), *name);
        if (node)
            node_send_command(node, &command);
    }
}

/* The nodes' health may explain a hang that is not the job's fault. */
static void add_node_faults(const struct world_verdict *world, struct finding *finding)
{
    struct node_lookup lookup = node_table_lookup();
    auto_findings struct findings faults = {0};
    auto_names struct names nodes = {0};
    if (!finding || finding->severity < SEVERITY_FAIL || finding->blame == BLAME_JOB)
        return;
    hostlist_expand(&nodes, text_or(world->nodes, ""));
    hostlist_expand(&nodes, text_or(world->silent, ""));
    auto_free char *list = hostlist_fold(&nodes);
    allocation_explain(list, &lookup, &faults);
    findings_redact(&faults, (uid_t)-1);
    const struct evidence *named = finding_evidence(finding, "node_fault");
    if (named)
        findings_drop(&faults, named->text);
    array_each (fault, &faults)
        finding_advise(finding, "Also, %s (%s).", fault->summary, fault->code);
}

/* A long wait is shown once a job, under its code. Any other verdict is shown each time. */
static void assign_message_id(struct verdict_state *state, int64_t key)
{
    const struct finding *verdict = state->verdict.at;
    int64_t origin[] = {key, clock_wall()};
    uint64_t number = text_hash(TEXT_HASH_START, state->world, strlen(state->world));
    number = text_hash(number, origin, sizeof origin);
    state->message_id = verdict->severity == SEVERITY_WARN
                            ? xstrdup(verdict->code)
                            : text_format("%s#%llx", verdict->code, (unsigned long long)number);
}

static bool world_runs(const struct world_verdicts *worlds, const char *name)
{
    array_each (world, worlds)
        if (text_equal(world->name, name))
            return world->runs;
    return false;
}

/* After a restart by torchrun, a hang of the run before is history. `next` has no verdict. */
static void close_earlier_runs(const struct world_verdicts *worlds,
                               const struct world_verdict *next, struct verdict_states *states)
{
    const char *prefix = next->kind == PAGE_NCCL ? NCCL_WORLD_PREFIX : TORCH_WORLD_PREFIX;
    if (!text_after(next->name, prefix) || !next->runs)
        return;
    array_each (state, states) {
        if (!text_after(state->world, prefix) || world_runs(worlds, state->world) ||
            verdict_state_update(state, next->outline, NULL, false) == VERDICT_KEPT)
            continue;
        db_begin(false);
        db_hang_store(next->key, state);
        db_commit();
    }
}

bool hang_actions_is_superseded(const struct world_verdict *world)
{
    CLEANUP(verdict_states_free) struct verdict_states states = {0};
    if (!world->superseded)
        return false;
    db_hangs_load(world->key, &states);
    const struct verdict_state *state = verdict_states_find(&states, world->name);
    return state && findings_reach(&state->verdict, SEVERITY_FAIL);
}

static void complete_finding(const struct world_verdict *world, bool cancels, struct finding *found)
{
    finding_set_subject(found, world->name);
    if (text_after(world->name, SPAWN_WORLD_PREFIX))
        finding_advise(found, SPAWN_NUMBERING);
    add_node_faults(world, found);
    if (cancels)
        finding_advise(found, "Rollcall now ends this %s run, as was asked.",
                       world_library(&(struct world){(enum page_kind)world->kind})->name);
}

struct hang_actions hang_actions_take(const struct hang_round *round,
                                      const struct world_verdict *world, const struct step *step,
                                      bool proven)
{
    CLEANUP(verdict_states_free) struct verdict_states states = {0};
    db_hangs_load(world->key, &states);
    struct verdict_state *state = verdict_states_find(&states, world->name);
    if (!state) {
        state = xalloc(array_push(&states));
        state->world = xstrdup(world->name);
    }

    struct hang_actions taken = {0};
    bool cancels = proven && (step->hang_cancel || hub_config()->cancel_hung);
    auto_findings struct findings verdict = {0};
    findings_append(&verdict, proven ? &world->proven : &world->unproven);
    struct finding *found = verdict.at;
    if (!found && round->all_answered)
        close_earlier_runs(round->worlds, world, &states);
    complete_finding(world, cancels, found);
    if (cancels)
        taken.cancel = state->cancelled ? CANCEL_SENT : CANCEL_ANNOUNCED;
    if (taken.cancel == CANCEL_SENT)
        cancel(world, step);

    enum verdict_change change = verdict_state_update(state, world->outline, found, cancels);
    if (change == VERDICT_NEW)
        assign_message_id(state, world->key);
    if (change != VERDICT_KEPT) {
        db_begin(cancels);
        db_hang_store(world->key, state);
        db_commit();
    }
    if (state->verdict.count && finding_is_fault(state->verdict.at))
        requeuer_notice(step);
    /* While a proof is being confirmed, the step is loaded for its message. */
    if (state->message_id || world->proof)
        user_messages_notice_hang(world->key, round->silent);
    taken.has_verdict =
        state->verdict.count && !findings_find(&state->verdict, CODE_HANG_RECOVERED);
    return taken;
}
