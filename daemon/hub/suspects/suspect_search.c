/* The search for suspects can take seconds, so a child does it, and its answer is kept. The hub
 * reads the rows first, in slices: a SQLite connection must not cross a fork. */
#include "hub/suspects/suspect_search.h"

#include <stdio.h>

#include "base/clock.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hits.h"
#include "hub/db/outcomes.h"
#include "hub/db/report_rows.h"
#include "hub/jobs/ending.h"
#include "hub/jobs/outcomes.h"
#include "hub/suspects/slow_nodes.h"
#include "lib/worker.h"

/* The result is cached for this many times as long as the search took. */
#define CACHE_FACTOR 20

struct search_input {
    const struct cluster *cluster;
    struct outcomes outcomes;
    struct names hostlists; /* one for each outcome */
    struct slow_jobs slow_jobs;
};

static struct {
    struct event *timer; /* while it reads */
    struct row_cursor cursor;
    struct search_input input;
    struct worker *worker;
    int64_t began;
    struct suspect_result result;
    void (*finished)(void);
} searcher;

/* Distinguishes arrays that have the same id. 0 outside an array. */
static int64_t array_key(int64_t array_job, int64_t submitted)
{
    return array_job ? (int64_t)text_hash((uint64_t)array_job, &submitted, sizeof submitted) : 0;
}

static void add_outcome(const struct outcome_record *record, void *context)
{
    struct search_input *input = context;
    names_add(&input->hostlists, record->nodes);
    *array_push(&input->outcomes) =
        (struct outcome){.job = record->job,
                         .uid = record->uid,
                         .started = record->started,
                         .array = array_key(record->array_job, record->submitted),
                         .program = record->program,
                         .failed = record->ending > ENDING_PASSED};
}

static void add_slow_job(const char *name, int64_t job, int64_t uid, int64_t time, void *context)
{
    struct search_input *input = context;
    const struct node *node = cluster_find(input->cluster, name);
    if (node)
        *array_push(&input->slow_jobs) =
            (struct slow_job){(size_t)(node - input->cluster->nodes.at), job, uid, time};
}

static void search(void *context)
{
    struct search_input *input = context;
    CLEANUP(suspects_free) struct suspects suspects = {0};
    SCOPED(suspects_reply, answer);
    worker_lower_priority();
    array_each (outcome, &input->outcomes) {
        cluster_find_all(input->cluster, input->hostlists.at[outcome - input->outcomes.at],
                         &outcome->nodes);
        answer.failed += outcome->failed;
    }
    suspects_find(&input->outcomes, input->cluster, clock_wall(), &suspects);
    suspects_describe(&suspects, input->cluster, &answer.findings);
    slow_nodes_judge(&input->slow_jobs, &input->outcomes, input->cluster, clock_wall(),
                     &answer.findings);
    answer.jobs = (int64_t)input->outcomes.count;
    auto_free char *text = codec_print(&suspects_reply_schema, &answer);
    fputs(text, stdout);
}

/* The report shows the stored suspects, and so need not wait for a search. */
static void store_suspects(const struct findings *suspects)
{
    db_begin(false);
    db_suspects_store(suspects, clock_wall());
    db_commit();
}

static void on_searched(void *context, const struct work_done *done)
{
    (void)context;
    searcher.worker = NULL;
    suspects_reply_free(&searcher.result.answer);
    searcher.result.succeeded =
        codec_parse(&suspects_reply_schema, &searcher.result.answer, &done->output, NULL) == 0;
    searcher.result.as_of = searcher.began;
    searcher.result.took = clock_steady() - searcher.began;
    searcher.result.cached_until = searcher.began + CACHE_FACTOR * searcher.result.took;
    if (searcher.result.succeeded)
        store_suspects(&searcher.result.answer.findings);
    searcher.finished();
}

static void stop_reading(void)
{
    if (searcher.timer)
        event_free(searcher.timer);
    searcher.timer = NULL;
    outcomes_free(&searcher.input.outcomes);
    names_free(&searcher.input.hostlists);
    free(searcher.input.slow_jobs.at);
    searcher.input = (struct search_input){0};
}

static void read_slice(void)
{
    struct search_input *input = &searcher.input;
    if (db_outcomes_read(&searcher.cursor, add_outcome, input) &&
        input->outcomes.count < MAX_OUTCOMES) {
        timer_set(searcher.timer, 0);
        return;
    }
    input->cluster = node_table();
    db_slow_jobs_each(clock_wall() - EVIDENCE_FRESH, add_slow_job, input);
    searcher.worker = worker_call(&hub_service, search, SUSPECTS_DEADLINE, on_searched, input);
    stop_reading();
}

bool suspect_search_is_running(void)
{
    return searcher.timer || searcher.worker;
}

void suspect_search_begin(void)
{
    if (suspect_search_is_running())
        return;
    searcher.began = clock_steady();
    searcher.cursor = (struct row_cursor){INT64_MAX, 0};
    searcher.timer = hub_timer(read_slice);
    outcomes_catch_up();
    read_slice();
}

void suspect_search_close(void)
{
    stop_reading();
    worker_cancel(searcher.worker);
    suspects_reply_free(&searcher.result.answer);
    memset(&searcher, 0, sizeof searcher);
}

void suspect_search_open(void (*finished)(void))
{
    searcher.finished = finished;
}

const struct suspect_result *suspect_search_result(void)
{
    return &searcher.result;
}
