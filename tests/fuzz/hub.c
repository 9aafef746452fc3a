/* The hub's handlers, with no server: requests come whole, and timers
 * fire at once. */
#include "base/clock.h"
#include "fuzz.h"
#include "hub/api/routes.h"
#include "hub/cluster/liveness.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/timeseries.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/store.h"
#include "hub/drain/controller.h"
#include "hub/hang/judge.h"
#include "hub/hang/rank_map.h"
#include "hub/hang/replay.h"
#include "hub/hang/verdict_state.h"
#include "hub/http/auth.h"
#include "hub/http/dispatch.h"
#include "hub/http/request.h"
#include "hub/jobs/hang_monitor.h"
#include "hub/jobs/outcomes.h"
#include "hub/jobs/step_cache.h"
#include "hub/jobs/user_messages.h"
#include "hub/notify/notifier.h"
#include "hub/slurm/job_lookup.h"
#include "hub/slurm/view.h"
#include "hub/suspects/suspect_search.h"
#include "stacks/runs.h"
#include "stacks/tree.h"

static const char settings[] = "hub = head\n"
                               "drain = on\n"
                               "module m1 { nodes = n[1-2] }\n"
                               "module m2 { nodes = n[3-4] }\n";
static const char view[] = "{\"nodes\": [{\"names\": \"n[1-4]\", \"cpus\": 2}],"
                           " \"partitions\": [{\"name\": \"all\", \"nodes\": \"n[1-4]\"}]}";

static json_object *query;

const char *MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                        const char *key)
{
    (void)connection;
    return kind == MHD_GET_ARGUMENT_KIND ? json_text(query, key) : NULL;
}

void MHD_suspend_connection(struct MHD_Connection *connection)
{
    (void)connection;
}

void MHD_resume_connection(struct MHD_Connection *connection)
{
    (void)connection;
}

static void do_nothing(void)
{
}

struct MHD_Response *MHD_create_response_from_buffer(size_t size, void *buffer,
                                                     enum MHD_ResponseMemoryMode mode)
{
    (void)mode;
    require(size < 2 * MAX_RANK_MAP);
    auto_json json_object *reply = json_parse(buffer, size);
    require(reply || !size || *(char *)buffer != '{');
    return MHD_create_response_from_buffer_with_free_callback(0, NULL, NULL);
}

/* Making the tables anew would take most of the time. */
static void empty_store(void)
{
    static struct buf sql;
    if (!database.db) {
        require(store_open(&database, "hub.db") == 0);
        store_each (row, &database, "SELECT name FROM sqlite_schema WHERE type = 'table'", {0})
            buf_printf(&sql, "DELETE FROM %s;", row_text(row, 0));
    }
    require(sqlite3_exec(database.db, sql.data, NULL, NULL, NULL) == SQLITE_OK);
}

static void boot(void)
{

    auto_buf struct buf error = {0};
    if (!hub_service.base) {
        hub_service.path = "none";
        require(config_parse(&hub_service.config, "", settings, strlen(settings), &error) == 0);
        hub_service.base = event_base_new();
    }
    struct slurm_view parts = {0};
    codec_parse(&slurm_view_schema, &parts, &(struct buf){(char *)view, strlen(view)}, NULL);
    slurm_view_update(&parts);
    codec_free(&slurm_view_schema, &parts);
    empty_store();
    requests_open(do_nothing, db_is_corrupt);
    ingest_open();
    step_cache_open();
    job_lookup_open(do_nothing);
    suspect_search_open(do_nothing);
    timeseries_open();
    drain_open(notifier_findings);
    outcomes_open();
    node_table_update();
}

static void halt(void)
{
    require(db_is_writable());
    requests_close();
    ingest_close();
    metrics_close();
    timeseries_close();
    hang_monitor_close();
    user_messages_close();
    suspect_search_close();
    outcomes_close();
    drain_close();
    job_lookup_close();
    node_table_close();
    liveness_close();
    slurm_view_close();
    step_cache_close();
}

struct timers {
    struct event *at[1024];
    size_t count;
};

static int list_timer(const struct event_base *base, const struct event *event, void *context)
{
    (void)base;
    struct timers *timers = context;
    timers->at[timers->count++] = (struct event *)event;
    return timers->count == COUNT(timers->at);
}

static void fire_timers(void)
{
    struct timers timers = {0};
    event_base_foreach_event(hub_service.base, list_timer, &timers);
    array_each (timer, &timers)
        event_active(*timer, EV_TIMEOUT, 0);
    event_base_loop(hub_service.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

/* The nodes give these answers to the latest question. */
static void answer(json_object *answers)
{
    json_each (body, answers) {
        CLEANUP(node_answer_free) struct node_answer decoded = {0};
        codec_decode(&node_answer_schema, &decoded, body, NULL);
        decoded.request = node_query_last_id();
        node_query_take_answer(&decoded);
    }
}

/* Every request is answered in the end. */
static void serve(struct request *request, json_object *answers)
{

    request->arrived = clock_steady();
    request->route->serve(request);
    for (int round = 0; round == 0 || !request->status; round++) {
        require(round < 100);
        request->arrived -= (round + 1) * SECOND;
        answer(answers);
        fire_timers();
    }
    reply_batch_send();
    request_free(request);
}

/* Lines of "METHOD PATH JSON". The object is the body or the query; its member "as" is the caller's
 * uid. The bodies for /v1/answer are also given to each later question. */
void fuzz_api(char *input, size_t size)
{
    (void)size;
    auto_json json_object *answers = json_object_new_array();
    boot();
    for (char *line; (line = strsep(&input, "\n"));) {
        const char *method = strsep(&line, " "), *path = strsep(&line, " ");
        bool known;
        auto_json json_object *body = query = line ? json_parse(line, strlen(line)) : NULL;
        const struct route *route = body ? route_find(routes, method, path, &known) : NULL;
        if (!route || route->serve == serve_key) /* it only calls munged */
            continue;
        struct request *request = request_new(NULL, path);
        request->route = route;
        request->uid = json_number(body, "as", 0) ? 65534 : 0;
        request->body = json_object_get(body);
        if (route->serve == serve_answer)
            json_append(answers, json_object_get(body));
        serve(request, answers);
    }
    halt();
}

void fuzz_judge_world(const struct world *world)
{
    if (!world->ranks.count)
        return;
    SCOPED(watched_world, picture);
    rank_map_describe(world, &(struct python_ranks){0}, KB, &picture);
    hang_is_paused(world);
    for (int with_proof = 0; with_proof < 2; with_proof++) {
        struct hang_verdict verdict;
        struct verdict_state state = {0};
        hang_judge(world, (struct hang_limits){MINUTE, CHECK_IN}, with_proof, &verdict);
        require_clean_findings(&verdict.findings);
        verdict_state_update(&state, world_outline_of(world), verdict.findings.at, false);
        verdict_state_conclude(&state, with_proof, &verdict.findings);
        verdict_state_free(&state);
        findings_free(&verdict.findings);
    }
}

/* A world's packed ranks. */
void fuzz_snapshot(char *input, size_t size)
{
    for (enum page_kind kind = PAGE_MPI; kind <= PAGE_NCCL; kind++) {
        CLEANUP(world_free) struct world world = {.kind = kind};
        names_add(&world.nodes, "n1");
        world_unpack(&world, input, size);
        world_decode(&world, input);
        world_finish(&world);
        replay_queues(&world);
        fuzz_judge_world(&world);
    }
}

/* The lines of rollcall-stacks on one node; then, after a form feed, another node's answer. */
void fuzz_stacks(char *input, size_t size)
{
    (void)size;
    auto_json json_object *answers = json_object_new_array();
    SCOPED(stacks_reply, reply);
    stack_runs_from_lines(strsep(&input, "\f"), json_append_object(answers));
    json_append(answers, input ? json_parse(input, strlen(input)) : NULL);
    stack_runs_join(answers, &reply);
    array_each (run, &reply.runs) {
        auto_buf struct buf lines = {0};
        stack_rows_render(&run->frames, 2, &lines);
        require_clean(buf_text(&lines));
    }
}
