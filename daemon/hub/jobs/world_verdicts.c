#include "hub/jobs/world_verdicts.h"

#include "base/clock.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/hang/node_blame.h"
#include "hub/jobs/worlds.h"

/* clang-format off */
#define VERDICT(key, kind, member) FIELD(key, kind, struct world_verdict, member)
static const struct schema verdict_schema = SCHEMA(struct world_verdict,
    {VERDICT("name", TEXT, name), .required = true},
    {VERDICT("key", NUMBER, key)},
    {VERDICT("kind", NUMBER, kind)},
    {VERDICT("runs", FLAG, runs)},
    {VERDICT("nodes", TEXT, nodes)},
    {VERDICT("silent", TEXT, silent)},
    {VERDICT("progress", NUMBER, outline.progress)},
    {VERDICT("paused", FLAG, outline.paused)},
    {VERDICT("lacks_nodes", FLAG, outline.lacks_nodes)},
    {VERDICT("lacks_ranks", FLAG, outline.lacks_ranks)},
    {VERDICT("proof", NUMBER, proof)},
    {VERDICT("stalls_in", NUMBER, stalls_in)},
    {VERDICT("proven", FINDINGS, proven)},
    {VERDICT("unproven", FINDINGS, unproven)},
    {VERDICT("superseded", FLAG, superseded)});

const struct schema world_verdicts_schema = SCHEMA(struct world_verdicts,
    {FIELD("worlds", LIST, struct world_verdicts, at), .schema = &verdict_schema},
    {FIELD("unusable", FINDINGS, struct world_verdicts, unusable)},
    {FIELD("cost", NUMBER, struct world_verdicts, cost)});
/* clang-format on */

static const struct queried_step *running_step(const struct job_query *query,
                                               const struct named_world *named)
{
    job_query_each (step, query)
        if (step_job(&step->reports.at[0].step) == named->job &&
            step->reports.at[0].step.id == named->step && !verdict_has_ended(&step->reports))
            return step;
    return NULL;
}

static void judge(const struct worlds *worlds, const struct named_world *named,
                  const struct step_reports *reports, struct world_verdict *out)
{
    struct hang_limits limits = {hub_config()->stall_after, reports->at[0].step.check_in};
    struct node_lookup lookup = node_table_lookup();
    struct hang_verdict verdict;
    out->superseded = !worlds_judge(worlds, named, limits, true, &verdict);
    out->stalls_in = verdict.stalls_in;
    if (verdict.proof) {
        out->proof = (int64_t)(verdict.proof & MAX_NUMBER);
        hang_blame_nodes(&named->world, reports, limits.stall_after, &lookup, &verdict);
        out->proven = verdict.findings;
        worlds_judge(worlds, named, (struct hang_limits){INT64_MAX}, false, &verdict);
    }
    hang_blame_nodes(&named->world, reports, limits.stall_after, &lookup, &verdict);
    out->unproven = verdict.findings;
}

void world_verdicts_make(struct world_verdicts *verdicts, const struct node_query *snapshot,
                         const struct job_query *query)
{
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    CLEANUP(worlds_free) struct worlds worlds = {0};
    worlds_read(&worlds, snapshot);
    findings_append(&verdicts->unusable, &worlds.unusable);
    array_each (named, &worlds) {
        const struct queried_step *step = running_step(query, named);
        struct world_verdict *verdict = xalloc(array_push(verdicts));
        *verdict = (struct world_verdict){.name = xstrdup(named->name),
                                          .key = step ? step->key : 0,
                                          .kind = named->world.kind,
                                          .runs = named->runs,
                                          .outline = world_outline_of(&named->world)};
        if (step)
            judge(&worlds, named, &step->reports, verdict);
    }
    /* Folding sorts the names, after which the ranks no longer find their nodes. */
    for (size_t i = 0; i < worlds.count; i++) {
        verdicts->at[i].nodes = hostlist_fold(&worlds.at[i].world.nodes);
        verdicts->at[i].silent = hostlist_fold(&worlds.at[i].world.silent);
    }
    verdicts->cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
}

void world_verdicts_free(struct world_verdicts *verdicts)
{
    codec_free(&world_verdicts_schema, verdicts);
}
