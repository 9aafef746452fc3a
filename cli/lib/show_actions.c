/* The text of `rollcall history`, and of the actions that other subcommands take. */
#include "base/text.h"
#include "cli/lib/show.h"
#include "proto/hit_jobs.h"

/* Whether the reason ends with the whole of this finding's summary. */
static bool reason_states(const char *reason, const struct finding *finding)
{
    const char *summary = text_or(finding->summary, "");
    return *summary && strlen(summary) <= strlen(reason) &&
           text_equal(reason + strlen(reason) - strlen(summary), summary);
}

static bool same_cause(const struct history_action *a, const struct history_action *b)
{
    const struct schema cause =
        SCHEMA(struct history_action, {MEMBER(history_action, TEXT, reason)},
               {MEMBER(history_action, FINDINGS, evidence)});
    return codec_equal(&cause, a, b);
}

/* One line for each sentence that the reason does not state, with all the nodes that have it. */
static void show_evidence(const struct findings *evidence, const char *reason, FILE *out)
{
    size_t count = evidence->count;
    auto_free bool *shown = xcalloc(count, sizeof *shown);
    for (size_t i = 0; i < count; i++) {
        const struct finding *finding = &evidence->at[i];
        auto_names struct names nodes = {0};
        if (shown[i] || reason_states(reason, finding))
            continue;
        for (size_t j = i; j < count; j++) {
            const struct finding *other = &evidence->at[j];
            if (!text_equal(finding->summary, other->summary) ||
                !text_equal(finding->code, other->code))
                continue;
            hostlist_expand(&nodes, text_or(other->nodes, ""));
            shown[j] = true;
        }
        auto_free char *hostlist = hostlist_fold(&nodes);
        char place[2048];
        text_set(place, hostlist);
        fprintf(out, "    %s: %s [%s]\n", place, safe_text(finding->summary),
                safe_text(finding->code));
    }
}

/* A drain's reason starts with its code. Others get the code of the evidence that they state. */
static void show_reason(const struct history_action *action, const struct findings *evidence,
                        FILE *out)
{
    const char *reason = safe_text(action->reason);
    fputs(text_or(text_after(reason, REASON_PREFIX), reason), out);
    array_each (finding, evidence) {
        if (reason_states(reason, finding) && !text_after(reason, REASON_PREFIX)) {
            fprintf(out, " [%s]", safe_text(finding->code));
            return;
        }
    }
}

static void show_jobs(const struct history_action *action, FILE *out)
{
    auto_buf struct buf text = {0};
    char line[2048];
    if (!action->jobs.total)
        return;
    hit_jobs_describe(&action->jobs, MAX_JOBS_IN_LINE, &text);
    text_set(line, buf_text(&text));
    fprintf(out, "    The fault hit %s.\n", line);
}

void show_actions(const struct history_reply *reply, bool with_evidence, FILE *out)
{
    const struct findings none = {0};
    array_each (action, &reply->actions) {
        const struct findings *evidence = with_evidence ? &action->evidence : &none;
        /* A module's drain is two actions if some of its nodes were drained already. */
        bool repeats =
            evidence->count && action > reply->actions.at && same_cause(action, action - 1);
        fprintf(out, "%s  %s %s, by %s", text_time(action->time).text, safe_text(action->verb),
                safe_text(action->nodes), safe_text(action->by));
        if (action->dry_run)
            fputs(" (dry run: Slurm was not changed)", out);
        else if (!text_equal(action->outcome, "done"))
            fprintf(out, " (%s)", safe_text(action->outcome));
        fputs(": ", out);
        if (repeats)
            fprintf(out, "%s, as above", safe_text(action->code));
        else
            show_reason(action, evidence, out);
        fputc('\n', out);
        if (action->error)
            fprintf(out, "    %s\n", safe_text(action->error));
        if (!repeats)
            show_evidence(evidence, text_or(action->reason, ""), out);
        show_jobs(action, out);
    }
}
