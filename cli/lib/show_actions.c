/* The text of `rollcall history`, and of the actions that other subcommands take. */
#include "base/text.h"
#include "cli/lib/show.h"
#include "proto/hit_jobs.h"

/* Whether the reason ends with the whole of this finding's summary. */
static bool reason_states(const char *reason, json_object *finding)
{
    const char *summary = text_or(json_text(finding, "summary"), "");
    return *summary && strlen(summary) <= strlen(reason) &&
           text_equal(reason + strlen(reason) - strlen(summary), summary);
}

static bool same_text(json_object *a, json_object *b, const char *name)
{
    return text_equal(json_text(a, name), json_text(b, name));
}

/* One line for each sentence that the reason does not state, with all the nodes that have it. */
static void show_evidence(json_object *evidence, const char *reason, FILE *out)
{
    size_t count = json_length(evidence);
    auto_free bool *shown = xcalloc(count, sizeof *shown);
    for (size_t i = 0; i < count; i++) {
        json_object *finding = json_object_array_get_idx(evidence, i);
        auto_names struct names nodes = {0};
        if (shown[i] || reason_states(reason, finding))
            continue;
        for (size_t j = i; j < count; j++) {
            json_object *other = json_object_array_get_idx(evidence, j);
            if (!same_text(finding, other, "summary") || !same_text(finding, other, "code"))
                continue;
            hostlist_expand(&nodes, text_or(json_text(other, "nodes"), ""));
            shown[j] = true;
        }
        auto_free char *hostlist = hostlist_fold(&nodes);
        char place[2048];
        text_set(place, hostlist);
        fprintf(out, "    %s: %s [%s]\n", place, json_safe_text(finding, "summary"),
                json_safe_text(finding, "code"));
    }
}

/* A drain's reason starts with its code. Others get the code of the evidence that they state. */
static void show_reason(json_object *action, json_object *evidence, FILE *out)
{
    const char *reason = json_safe_text(action, "reason");
    fputs(text_or(text_after(reason, REASON_PREFIX), reason), out);
    json_each (finding, evidence) {
        if (reason_states(reason, finding) && !text_after(reason, REASON_PREFIX)) {
            fprintf(out, " [%s]", json_safe_text(finding, "code"));
            return;
        }
    }
}

static void show_jobs(json_object *action, FILE *out)
{
    CLEANUP(hit_jobs_free) struct hit_jobs jobs = {0};
    auto_buf struct buf text = {0};
    char line[2048];
    codec_decode(&hit_jobs_schema, &jobs, action, NULL);
    if (!jobs.total)
        return;
    hit_jobs_describe(&jobs, MAX_JOBS_IN_LINE, &text);
    text_set(line, buf_text(&text));
    fprintf(out, "    The fault hit %s.\n", line);
}

void show_actions(json_object *result, bool with_evidence, FILE *out)
{
    json_object *previous = NULL;
    json_each (action, json_list(result, "actions")) {
        json_object *evidence = with_evidence ? json_list(action, "evidence") : NULL;
        /* A module's drain is two actions if some of its nodes were drained already. */
        bool repeats = json_length(evidence) && same_text(action, previous, "reason") &&
                       json_object_equal(evidence, json_list(previous, "evidence"));
        fprintf(out, "%s  %s %s, by %s", text_time(json_number(action, "time", 0)).text,
                json_safe_text(action, "verb"), json_safe_text(action, "nodes"),
                json_safe_text(action, "by"));
        if (json_flag(action, "dry_run"))
            fputs(" (dry run: Slurm was not changed)", out);
        else if (!text_equal(json_text(action, "outcome"), "done"))
            fprintf(out, " (%s)", json_safe_text(action, "outcome"));
        fputs(": ", out);
        if (repeats)
            fprintf(out, "%s, as above", json_safe_text(action, "code"));
        else
            show_reason(action, evidence, out);
        fputc('\n', out);
        if (json_text(action, "error"))
            fprintf(out, "    %s\n", json_safe_text(action, "error"));
        if (!repeats)
            show_evidence(evidence, text_or(json_text(action, "reason"), ""), out);
        show_jobs(action, out);
        previous = action;
    }
}
