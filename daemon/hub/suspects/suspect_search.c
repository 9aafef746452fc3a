/* The search for suspects can take seconds, so a child does it, and its answer is kept. The hub
 * reads the rows first: a SQLite connection must not cross a fork. */
#include "hub/suspects/suspect_search.h"

#include <stdio.h>

#include "base/clock.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/outcomes.h"
#include "hub/jobs/ending.h"
#include "hub/jobs/outcomes.h"
#include "hub/suspects/suspects.h"
#include "lib/worker.h"

/* Users' questions keep the search to a twentieth of the time. */
#define REST_FACTOR 20

struct ledger {
    const struct cluster *cluster;
    struct outcomes outcomes;
    struct names hostlists; /* one for each outcome */
};

static struct {
    struct worker *worker;
    int64_t began;
    struct suspect_result result;
    void (*finished)(void);
} sleuth;

/* Tells apart arrays that have the same id. 0 outside an array. */
static int64_t array_key(int64_t array_job, int64_t submitted)
{
    return array_job ? (int64_t)text_hash((uint64_t)array_job, &submitted, sizeof submitted) : 0;
}

static void add_outcome(const struct outcome_record *record, void *context)
{
    struct ledger *ledger = context;
    names_add(&ledger->hostlists, record->nodes);
    *array_push(&ledger->outcomes) =
        (struct outcome){.job = record->job,
                         .uid = record->uid,
                         .started = record->started,
                         .array = array_key(record->array_job, record->submitted),
                         .program = record->program,
                         .failed = record->ending > ENDING_WELL};
}

static void search(void *context)
{
    struct ledger *ledger = context;
    CLEANUP(suspects_free) struct suspects suspects = {0};
    auto_findings struct findings findings = {0};
    auto_json json_object *answer = json_object_new_object();
    int64_t failed = 0;
    array_each (outcome, &ledger->outcomes) {
        auto_names struct names names = {0};
        hostlist_expand(&names, ledger->hostlists.at[outcome - ledger->outcomes.at]);
        array_each (name, &names) {
            const struct node *node = cluster_find(ledger->cluster, *name);
            if (node)
                indexes_add(&outcome->nodes, (size_t)(node - ledger->cluster->nodes.at));
        }
        failed += outcome->failed;
    }
    if (suspects_find(&ledger->outcomes, ledger->cluster, clock_wall(), &suspects) < 0)
        return;
    suspects_describe(&suspects, ledger->cluster, &findings);
    json_set_number(answer, "jobs", (int64_t)ledger->outcomes.count);
    json_set_number(answer, "failed", failed);
    json_set_findings(answer, &findings);
    fputs(json_write(answer), stdout);
}

static void on_searched(void *context, const struct work_done *done)
{
    (void)context;
    sleuth.worker = NULL;
    json_drop(&sleuth.result.answer);
    sleuth.result.answer = json_parse(buf_text(&done->output), done->output.length);
    sleuth.result.as_of = sleuth.began;
    sleuth.result.cached_until = sleuth.began + REST_FACTOR * (clock_steady() - sleuth.began);
    sleuth.finished();
}

bool suspect_search_begin(void)
{
    struct ledger ledger = {.cluster = node_table()};
    if (sleuth.worker)
        return true;
    sleuth.began = clock_steady();
    outcomes_catch_up();
    db_outcomes_each(add_outcome, &ledger);
    sleuth.worker = worker_call(&hub_service, search, SUSPECTS_DEADLINE, on_searched, &ledger);
    outcomes_free(&ledger.outcomes);
    names_free(&ledger.hostlists);
    return sleuth.worker;
}

void suspect_search_close(void)
{
    worker_cancel(sleuth.worker);
    json_drop(&sleuth.result.answer);
    memset(&sleuth, 0, sizeof sleuth);
}

void suspect_search_open(void (*finished)(void))
{
    sleuth.finished = finished;
}

const struct suspect_result *suspect_search_result(void)
{
    return &sleuth.result;
}
