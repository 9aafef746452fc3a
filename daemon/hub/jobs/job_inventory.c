#include "hub/jobs/job_inventory.h"

#include "base/clock.h"
#include "hub/jobs/inventory_hints.h"
#include "hub/jobs/outcomes.h"

/* A node may notice a new driver only after a step has started. */
#define NOTICED_WITHIN MINUTE

/* A large step's hints take two queries for each node, so the latest few are cached. They expire,
 * since a node that was cut off reports its changes late. */
#define CACHED_STEPS 8
#define CACHED_FOR (10 * MINUTE)

static struct cached_hints {
    uint64_t key;    /* a hash of all that they were made from, but for the inventory */
    int64_t expires; /* on the steady clock */
    struct findings hints;
} cache[CACHED_STEPS];

/* The time at which the inventory of the step's nodes counts. */
static int64_t inventory_time(const struct step_reports *reports)
{
    int64_t started = reports->at[0].step.started;
    return max64(started, min64(step_reports_ended(reports), started + NOTICED_WITHIN));
}

/* NULL if it is not known. */
static const char *job_name_of(const struct step_reports *reports)
{
    array_each (report, reports)
        if (text_or(report->step.job_name, NULL))
            return report->step.job_name;
    return NULL;
}

static const char *nodes_of(const struct step_reports *reports)
{
    return text_or(step_reports_nodelist(reports), reports->at[0].node);
}

void job_inventory_record(int64_t job, const struct step_reports *reports,
                          const struct findings *found, enum ending ending)
{
    const struct step *step = &reports->at[0].step;
    const char *name = job_name_of(reports);
    if (ending != ENDING_PASSED) {
        /* A script may succeed although one of its steps has failed. */
        if (step_has_ranks(step) &&
            (ending == ENDING_STEP_FAILED || findings_reach(found, SEVERITY_FAIL)))
            db_success_exclude(job, step);
    } else if (name && (!step_has_ranks(step) || !db_step_batch_key(step))) {
        auto_free char *nodes = xstrdup(nodes_of(reports));
        db_success_add(step, name, &(struct success){job, inventory_time(reports), nodes});
    }
}

static void survey_nodes(struct inventory_survey *survey, const char *hostlist, int64_t time)
{
    auto_names struct names nodes = {0};
    struct inventory_state state;
    hostlist_expand(&nodes, hostlist);
    array_each (node, &nodes) {
        db_inventory_load(*node, time, &state);
        inventory_survey_add(survey, *node, false, &state);
    }
    inventory_survey_unify(survey);
}

/* `success` has no nodes if the job name has not succeeded. */
static void make_hints(const struct step_reports *reports, const struct inventory_choice *choice,
                       const struct success *success, struct findings *out)
{
    CLEANUP(inventory_survey_free)
    struct inventory_survey failed = {*choice}, succeeded = {*choice};
    survey_nodes(&failed, nodes_of(reports), inventory_time(reports));
    inventory_hints_differ(&failed, out);
    if (!success->nodes)
        return;
    survey_nodes(&succeeded, success->nodes, success->time);
    inventory_hints_changed(&failed, &succeeded, job_name_of(reports), success, out);
}

/* The entry with this key, or else the one that expires first. */
static struct cached_hints *cache_entry(uint64_t key)
{
    struct cached_hints *oldest = cache;
    for (struct cached_hints *entry = cache; entry < cache + CACHED_STEPS; entry++) {
        if (entry->key == key)
            return entry;
        oldest = entry->expires < oldest->expires ? entry : oldest;
    }
    return oldest;
}

static void add_cached_hints(const struct queried_step *step, const struct inventory_choice *choice,
                             const struct success *success, struct findings *out)
{
    const struct step *own = &step->reports.at[0].step;
    int64_t origin[] = {step->key,    own->job,     own->uid, inventory_time(&step->reports),
                        success->job, success->time};
    uint64_t key = text_hash(TEXT_HASH_START, origin, sizeof origin);
    key = text_hash(key, choice->at, choice->count * sizeof *choice->at);
    struct cached_hints *entry = cache_entry(key);
    if (entry->key != key || clock_steady() >= entry->expires) {
        findings_free(&entry->hints);
        *entry = (struct cached_hints){key, clock_steady() + CACHED_FOR};
        make_hints(&step->reports, choice, success, &entry->hints);
    }
    findings_append(out, &entry->hints);
}

static void add_hints(const struct queried_step *step, const struct inventory_choice *choice,
                      struct findings *out)
{
    const struct step *own = &step->reports.at[0].step;
    const char *name = job_name_of(&step->reports);
    int64_t ended = step_reports_ended(&step->reports);
    struct success success;
    if (!name || !db_success_find(own->uid, name, ended ? ended : INT64_MAX, &success))
        success = (struct success){0};
    if (own->node_count >= LARGE_NODE_COUNT)
        add_cached_hints(step, choice, &success, out);
    else
        make_hints(&step->reports, choice, &success, out);
    free(success.nodes);
}

void job_inventory_hints(const struct job_query *query, struct findings *out)
{
    struct inventory_choice choice;
    for (size_t i = query->count; i-- > 0;) {
        const struct queried_step *step = &query->steps[i];
        size_t first = out->count;
        inventory_hints_choose(&step->findings, &choice);
        if (!choice.count)
            continue;
        outcomes_catch_up(); /* the job name's last success may be only seconds old */
        add_hints(step, &choice, out);
        int64_t restart = job_query_restart(step);
        for (size_t added = first; added < out->count; added++) {
            finding_set_text(&out->at[added], "step", step_name(&step->reports.at[0].step).text);
            if (restart)
                finding_set_number(&out->at[added], "restart", restart);
        }
        if (out->count > first)
            finding_advise(&out->at[out->count - 1],
                           "This need not be the cause. To try other nodes, see which have what: "
                           "rollcall inventory");
        return;
    }
}
