/* Decides when a hang verdict is replaced, kept or withdrawn. */
#include "hub/hang/verdict_state.h"

#include "base/text.h"

static int64_t number_in(const struct finding *finding, const char *name)
{
    const struct evidence *evidence = finding_evidence(finding, name);
    return evidence ? evidence->number : 0;
}

struct world_outline world_outline_of(const struct world *world)
{
    struct world_outline outline = {.paused = hang_is_paused(world),
                                    .lacks_nodes = world->silent.count || world->unusable.count,
                                    .lacks_ranks = (int64_t)world->ranks.count < world->size};
    uint64_t sum = 0;
    array_each (rank, &world->ranks) {
        sum += rank->flags & RANK_UNTRACKED ? 0 : rank->progress + 1;
        outline.lacks_ranks |= rank->state == PROCESS_GONE;
    }
    outline.progress = (int64_t)(sum & MAX_NUMBER);
    return outline;
}

static bool is_hang(const struct finding *finding)
{
    return finding && finding->severity == SEVERITY_FAIL;
}

static bool has_code(const struct finding *finding, const char *code)
{
    return finding && text_equal(finding->code, code);
}

static void add_recovery(const struct finding *last, struct findings *out)
{
    struct finding *finding = findings_add(out, CODE_HANG_RECOVERED, SEVERITY_INFO, BLAME_UNKNOWN,
                                           "the job has gone on; before that, %s", last->summary);
    finding_set_subject(finding, last->subject);
    finding_set_text(finding, "was", last->code);
    finding_set_number(finding, "world_size", number_in(last, "world_size"));
}

/* A node that stops answering, or a job that is being ended, does not withdraw a hang. A recovery
 * stays until there is more to report than a short wait. */
static bool keeps_last(const struct finding *last, const struct finding *verdict,
                       struct world_outline world, bool progressed)
{
    bool proven = has_code(last, CODE_HANG_DEADLOCK) || has_code(last, CODE_HANG_DEAD_RANK);
    if (is_hang(last))
        return !is_hang(verdict) || (proven && !progressed);
    if (!verdict)
        return !last || world.paused || has_code(last, CODE_HANG_RECOVERED);
    return has_code(last, CODE_HANG_RECOVERED) && verdict->severity == SEVERITY_INFO &&
           number_in(verdict, "waited") < MINUTE;
}

enum verdict_change verdict_state_update(struct verdict_state *state, struct world_outline world,
                                         const struct finding *verdict, bool cancels)
{
    const struct finding *last = state->verdict.count ? state->verdict.at : NULL;
    /* Untracked ranks that stop waiting because the job is being ended have not recovered. */
    bool ending = world.lacks_ranks && has_code(last, CODE_HANG_STALLED);
    bool progressed =
        !world.paused && !world.lacks_nodes &&
        (world.progress ? last && world.progress != state->progress : !verdict && !ending);
    bool recovered = is_hang(last) && !is_hang(verdict) && progressed;
    if (!recovered && keeps_last(last, verdict, world, progressed))
        return VERDICT_KEPT;

    bool same = verdict && has_code(last, verdict->code) && last->severity == verdict->severity &&
                (finding_evidence(last, "node_fault") || !finding_evidence(verdict, "node_fault"));
    bool is_new = recovered || (verdict && verdict->severity > SEVERITY_INFO && !same);
    struct findings next = {0};
    if (recovered)
        add_recovery(last, &next);
    else if (verdict)
        findings_copy(&next, verdict);
    findings_free(&state->verdict);
    state->verdict = next;
    state->progress = world.progress;
    state->cancelled = cancels;
    state->hit_time_limit = false;
    if (!same)
        text_replace(&state->message_id, NULL);
    return is_new ? VERDICT_NEW : VERDICT_UPDATED;
}

void verdict_state_conclude(const struct verdict_state *state, bool succeeded, struct findings *out)
{
    const char *ending = state->cancelled ? "Rollcall ended the run"
                         : state->hit_time_limit
                             ? "so it stayed until the job hit its time limit"
                             : "so it was when last seen, before the step was ended";
    array_each (last, &state->verdict) {
        if (has_code(last, CODE_HANG_RECOVERED))
            findings_copy(out, last);
        else if (!succeeded || state->cancelled)
            finding_summarize(findings_copy(out, last), "%s; %s", last->summary, ending);
        else if (is_hang(last))
            add_recovery(last, out);
    }
}

struct verdict_state *verdict_states_find(const struct verdict_states *states, const char *world)
{
    array_each (state, states)
        if (text_equal(state->world, world))
            return state;
    return NULL;
}

void verdict_state_free(struct verdict_state *state)
{
    free(state->world);
    free(state->message_id);
    findings_free(&state->verdict);
}

void verdict_states_free(struct verdict_states *states)
{
    array_each (state, states)
        verdict_state_free(state);
    free(states->at);
}

void verdict_states_to_notes(const struct step_reports *reports, const struct verdict_states *hangs,
                             struct findings *notes)
{
    bool ended = true, passed = true;
    array_each (report, reports) {
        ended &= report->ended != 0;
        passed &= !step_report_has_failed_task(report) && !report->lost.count;
    }
    array_each (hang, hangs) {
        if (ended)
            verdict_state_conclude(hang, passed, notes);
        else
            findings_append(notes, &hang->verdict);
    }
}
