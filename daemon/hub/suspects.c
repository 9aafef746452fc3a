/* The search for suspects can take seconds, so a child does it, and its answer is kept. The hub
 * reads the rows first: a SQLite connection must not cross a fork. */
#include <microhttpd.h>
#include <stdio.h>

#include "base/clock.h"
#include "hub.h"
#include "hub/suspects/outcome.h"
#include "hub/suspects/suspects.h"

/* Users' questions keep the search to a twentieth of the time. */
#define REST_FACTOR 20

struct ledger {
    const struct cluster *cluster;
    struct outcomes outcomes;
    struct names hostlists; /* one for each outcome */
};

/* Tells apart arrays that have the same id. 0 outside an array. */
static int64_t array_key(int64_t array_job, int64_t submitted)
{
    return array_job ? (int64_t)text_hash((uint64_t)array_job, &submitted, sizeof submitted) : 0;
}

static void read_ledger(struct hub *hub, struct ledger *ledger)
{
    store_each (
        row, &hub->store,
        "SELECT job, uid, started, array_job, program, ending, nodes, submitted FROM outcome"
        " ORDER BY started DESC LIMIT ?",
        NUMBER(MAX_OUTCOMES)) {
        struct outcome *outcome = names_add(&ledger->hostlists, row_text(row, 6)) == 0
                                      ? array_push(&ledger->outcomes)
                                      : NULL;
        if (!outcome)
            return;
        *outcome = (struct outcome){.job = row_number(row, 0),
                                    .uid = row_number(row, 1),
                                    .started = row_number(row, 2),
                                    .array = array_key(row_number(row, 3), row_number(row, 7)),
                                    .program = (uint64_t)row_number(row, 4),
                                    .failed = row_number(row, 5) > ENDING_WELL};
    }
}

static void search(void *context)
{
    struct ledger *ledger = ((struct hub *)context)->sleuth.ledger;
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
    struct hub *hub = context;
    struct sleuth *sleuth = &hub->sleuth;
    sleuth->worker = NULL;
    json_drop(&sleuth->answer);
    sleuth->answer = json_parse(buf_text(&done->output), done->output.length);
    sleuth->answer_of = sleuth->began;
    sleuth->rest_until = sleuth->began + REST_FACTOR * (clock_steady() - sleuth->began);
    requests_wake(hub, TOPIC_JOBS);
    prober_notice_suspects(hub);
}

void suspects_search(struct hub *hub)
{
    struct ledger ledger = {.cluster = &hub->cluster};
    if (hub->sleuth.worker)
        return;
    hub->sleuth.began = clock_steady();
    outcomes_catch_up(hub);
    read_ledger(hub, &ledger);
    hub->sleuth.ledger = &ledger;
    hub->sleuth.worker = worker_call(&hub->service, search, SUSPECTS_DEADLINE, on_searched, hub);
    hub->sleuth.ledger = NULL;
    outcomes_free(&ledger.outcomes);
    names_free(&ledger.hostlists);
}

static json_object *reply_for(const struct request *request, const struct indexes *nodes)
{
    const struct hub *hub = request->hub;
    auto_findings struct findings findings = {0};
    json_object *reply = json_object_new_object();
    json_findings(hub->sleuth.answer, &findings);
    for (size_t i = findings.count; i-- > 0;)
        if (!roster_names_any(hub, findings.at[i].nodes, nodes))
            findings_remove(&findings, i);
    json_set_number(reply, "jobs", json_number(hub->sleuth.answer, "jobs", 0));
    json_set_number(reply, "failed", json_number(hub->sleuth.answer, "failed", 0));
    json_set_findings(reply, &findings);
    json_object *private = access_hides(request, "jobs") ? json_list(reply, "findings") : NULL;
    json_each (finding, private) {
        json_object *evidence = json_member(finding, "evidence", json_type_object);
        if (evidence)
            json_object_object_del(evidence, "jobs");
    }
    return reply;
}

void serve_suspects(struct request *request)
{
    struct hub *hub = request->hub;
    const struct sleuth *sleuth = &hub->sleuth;
    struct indexes nodes = {0};
    if (!roster_select(request, request_argument(request, "of"), &nodes))
        return;
    bool patient = request->via_web_token || !is_admin(hub, request->uid);
    bool fresh =
        sleuth->answer_of >= request->arrived || (patient && request->arrived < sleuth->rest_until);
    if (!fresh)
        suspects_search(hub);
    if (fresh && sleuth->answer)
        request_answer(request, reply_for(request, &nodes));
    else if (fresh || !sleuth->worker || !request_wait(request, TOPIC_JOBS, SUSPECTS_DEADLINE))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub ran out of time or memory while it weighed the jobs");
    free(nodes.at);
}

void suspects_close(struct hub *hub)
{
    worker_cancel(hub->sleuth.worker);
    json_drop(&hub->sleuth.answer);
}
