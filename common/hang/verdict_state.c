#include "hang/verdict_state.h"

#include "base/text.h"

static int64_t number_in(const struct finding *finding, const char *name)
{
    const struct evidence *evidence = finding_evidence(finding, name);
    return evidence ? evidence->number : 0;
}

/* It grows with each call that any rank completes, and with each rank that comes. */
static int64_t progress_of(const struct world *world)
{
    uint64_t sum = 0;
    array_each (rank, &world->ranks)
        sum += rank->flags & RANK_UNTRACKED ? 0 : rank->progress + 1;
    return (int64_t)(sum & MAX_NUMBER);
}

static bool is_proven(const struct finding *finding)
{
    return text_in_list("hang.deadlock,hang.dead-rank", finding->code);
}

static void add_recovery(const struct finding *last, struct findings *out)
{
    struct finding *finding = findings_add(out, CODE_HANG_RECOVERED, SEVERITY_INFO, BLAME_UNKNOWN,
                                           "the job has gone on; before that, %s", last->summary);
    finding_set_subject(finding, last->subject);
    finding_set_text(finding, "was", last->code);
    finding_set_number(finding, "world_size", number_in(last, "world_size"));
}

void verdict_state_follow(const struct finding *last, const struct world *world,
                          const struct finding *verdict, struct verdict_state *course)
{
    bool was_hung = last && last->severity == SEVERITY_FAIL,
         is_hung = verdict && verdict->severity == SEVERITY_FAIL;
    bool went_on =
        !hang_is_paused(world) && !world->silent.count && !world->unusable.count &&
        (progress_of(world) ? last && progress_of(world) != number_in(last, "progress") : !verdict);
    *course = (struct verdict_state){0};
    if (was_hung && !is_hung && went_on) {
        add_recovery(last, &course->note);
        course->changed = course->tell = true;
        return;
    }
    /* A node that falls silent, or a job that is being ended, takes nothing from what was found. */
    bool stands =
        was_hung ? !is_hung || (is_proven(last) && !went_on)
        : !verdict
            ? !last || hang_is_paused(world) || text_equal(last->code, CODE_HANG_RECOVERED)
            : last && text_equal(last->code, CODE_HANG_RECOVERED) &&
                  verdict->severity == SEVERITY_INFO && number_in(verdict, "waited") < MINUTE;
    const struct finding *kept = stands ? last : verdict;
    if (kept)
        findings_copy(&course->note, kept);
    if (stands)
        return;
    finding_set_number(course->note.at, "progress", progress_of(world));
    course->changed = true;
    course->tell =
        verdict && verdict->severity > SEVERITY_INFO &&
        !(last && last->severity == verdict->severity && text_equal(last->code, verdict->code));
}

void verdict_state_conclude(const struct finding *note, bool ended_well, struct findings *out)
{
    const struct evidence *ending = finding_evidence(note, "ending");
    if (text_equal(note->code, CODE_HANG_RECOVERED))
        findings_copy(out, note);
    else if (ended_well && note->severity == SEVERITY_FAIL)
        add_recovery(note, out);
    else if (!ended_well)
        finding_summarize(findings_copy(out, note), "%s; %s", note->summary,
                          finding_evidence(note, "cancelled") ? "Rollcall ended the run"
                          : ending && text_equal(ending->text, "time-limit")
                              ? "so it stayed until the job hit its time limit"
                              : "so it was when last seen, before the step was ended");
}
