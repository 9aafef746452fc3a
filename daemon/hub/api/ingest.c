/* What the nodes send. A report is checked whole before any of it is used, and is acknowledged only
 * once it is stored. An event that was stored before is passed over.
 *
 * Reports that come close together share a transaction.
 */
#include "base/clock.h"
#include "health/truncate.h"
#include "hub/api/routes.h"
#include "hub/cluster/liveness.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/timeseries.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"
#include "hub/jobs/hang_monitor.h"
#include "hub/jobs/step_ingest.h"
#include "hub/slurm/view.h"

#define MAX_HEARTBEAT_JITTER (SECOND / 2)
#define MAX_BATCH 64 /* reports; each is held parsed */
#define MAX_HEARTBEAT_WAIT (10 * MINUTE)

static struct event *timer;
static int unstored; /* reports that wait for it */

/* NULL if the request has been refused, or waits for Slurm's list of nodes. */
static struct node *sender(struct request *request)
{
    const char *name = json_text(request->body, "node");
    struct node *node = name ? node_table_find(name) : NULL;
    if (!name)
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "\"node\" is missing");
    else if (!node && slurm_view())
        request_refuse(request, MHD_HTTP_NOT_FOUND,
                       "Slurm has no node %.80s; give its NodeName with: rollcalld --node", name);
    else if (!node && !request_wait(request, TOPIC_SLURM, SECOND))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub has not reached slurmctld");
    return node;
}

static bool is_well_formed(json_object *event)
{
    const char *type = json_text(event, "type"), *stream = json_text(event, "stream");
    if (!type || !text_or(stream, NULL) || strlen(stream) > 64 ||
        json_number(event, "number", 0) < 1)
        return false;
    if (text_equal(type, "health"))
        return json_list(event, "findings");
    if (text_equal(type, "part"))
        return json_number(event, "job", 0) > 0 && json_number(event, "uid", -1) >= 0 &&
               json_text(event, "world");
    return true;
}

static void keep_readings(struct node_session *session, json_object *message)
{
    json_object *readings = json_member(message, "readings", json_type_object);
    if (!readings)
        return;
    json_drop(&session->readings);
    session->readings = json_object_get(readings);
}

static void take_health(struct node *node, json_object *event)
{
    struct node_session *session = session_of(node);
    auto_findings struct findings findings = {0};
    int64_t now = policy_time(), time = min64(json_number(event, "time", now), now);
    const char *boot = session->inventory.boot_id;
    if (boot && !text_equal(boot, json_text(event, "boot_id"))) {
        db_node_add_note(node, time, "has rebooted");
        findings_free(&node->findings); /* a fault that outlives a reboot is new evidence */
    }
    json_findings(event, &findings);
    health_truncate(&findings);
    node_set_findings(node, &findings, now);
    node_session_read_health(node, event);

    keep_readings(session, event);
    if (now - time < hub_config()->heartbeat) /* not one that has waited in the spool */
        timeseries_add(node);
    free(session->health_seq);
    session->health_seq = text_format("%s-%lld", json_text(event, "stream"),
                                      (long long)json_number(event, "number", 0));
    db_node_store_health(node, event, session->health_seq, time);
}

static void take_event(struct node *node, json_object *event)
{
    const char *type = json_text(event, "type"), *stream = json_text(event, "stream");
    int64_t number = json_number(event, "number", 0);
    int64_t last = db_stream_advance(node, stream, number);
    if (number <= last)
        return;

    if (number > last + 1) {
        auto_free char *note = text_format(
            "%lld of its events are missing: its spool was full, or the database is a copy or new",
            (long long)(number - last - 1));
        db_node_add_note(node, clock_wall(), note);
    }
    if (text_equal(type, "health"))
        take_health(node, event);
    else if (text_equal(type, "part"))
        step_ingest(node, event);
    else if (text_equal(type, "stall"))
        hang_monitor_begin(json_number(event, "job", 0));
}

static void store_reports(void)
{
    struct request *request;
    db_begin(false);
    for (request = requests_waiting(TOPIC_STORE); request; request = LIST_NEXT(request, link)) {
        struct node *node = node_table_find(json_text(request->body, "node"));
        json_object *events = json_list(request->body, "events");
        json_each (event, events)
            if (node)
                take_event(node, event);
    }
    int error = db_commit();
    while ((request = requests_waiting(TOPIC_STORE))) {
        struct node *node = sender(request);
        if (!node)
            continue;
        session_of(node)->behind = error || json_number(request->body, "backlog", 0) > 0;
        json_drop(&request->body);
        if (error)
            request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub cannot store it: %s",
                           db_error());
        else
            request_answer(request, json_object_new_object());
    }
    unstored = 0;
    requests_wake(TOPIC_JOBS);
}

static void on_timer(void)
{
    store_reports();
    reply_batch_send();
}

static void mark_heard(struct node *node)
{
    liveness_heard(node);
    if (node->silent)
        drain_schedule(SECOND / 20);
}

void serve_report(struct request *request)
{
    json_object *events = json_list(request->body, "events");
    bool fit = events && json_length(events) <= MAX_REPORT_EVENTS;
    for (size_t i = 0; fit && i < json_length(events); i++)
        fit = is_well_formed(json_object_array_get_idx(events, i));
    if (!fit) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "\"events\" must be a list of at most %d whole events", MAX_REPORT_EVENTS);
        return;
    }
    struct node *node = sender(request);
    if (!node)
        return;
    mark_heard(node);
    if (unstored++ >= MAX_BATCH)
        store_reports();
    if (request_wait(request, TOPIC_STORE, MINUTE))
        timer_hasten(timer, reply_batch_delay());
    else
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub has not got to it");
}

static void compare_notes(const struct request *request, struct node *node)
{
    struct node_session *session = session_of(node);
    int64_t arrived = clock_wall() - (clock_steady() - request->arrived);
    session->clock_offsets[1] = session->clock_offsets[0];
    session->clock_offsets[0] = max64(json_number(request->body, "clock", arrived), 0) - arrived;
    if (json_number(request->body, "real_memory", session->real_memory) == session->real_memory)
        return;
    json_object *command = json_object_new_object();
    json_set_text(command, "type", "expect");
    json_set_number(command, "real_memory", session->real_memory);
    node_send_command(node, command);
}

/* Leaves in `mark` how long to hold it. */
static void take_heartbeat(struct request *request, struct node *node)
{
    struct node_session *session = session_of(node);
    const char *health_seq = json_text(request->body, "health");
    mark_heard(node);
    keep_readings(session, request->body);
    timeseries_add(node);
    text_replace(&session->version, json_text(request->body, "version"));
    text_replace(&session->config_error, json_text(request->body, "config_error"));
    /* Without an edition it has events to send, and they may yet bring a change of health. */
    if (health_seq || !node->current)
        session->behind = !health_seq || !text_equal(health_seq, session->health_seq);
    if (health_seq && session->behind)
        node_send_command_type(node, "health");
    if (session->heartbeat) /* of a daemon that has gone */
        request_answer(session->heartbeat, json_object_new_object());
    compare_notes(request, node);
    /* A heartbeat that a frozen hub or a partition has held up says nothing about the present. It
     * shows as a jump in the node's clock offset. */
    if (health_seq && !session->behind &&
        llabs(session->clock_offsets[0] - session->clock_offsets[1]) <= MAX_HEARTBEAT_JITTER)
        node->confirmed_at = policy_time();
    request->mark = max64(min64(json_number(request->body, "wait", 0), MAX_HEARTBEAT_WAIT), 0);
    request->context = session;
    request->long_poll = &session->heartbeat;
    json_drop(&request->body);
}

void serve_heartbeat(struct request *request)
{
    struct node *node = request->context ? NULL : sender(request);
    if (node)
        take_heartbeat(request, node);
    struct node_session *session = request->context;
    if (!session)
        return;
    if (!json_length(session->commands) && request_wait(request, TOPIC_OWN, request->mark)) {
        session->heartbeat = request;
        return;
    }
    json_object *reply = json_object_new_object();
    json_set(reply, "orders", session->commands ? session->commands : json_object_new_array());
    session->commands = NULL;
    request_answer(request, reply);
}

void serve_answer(struct request *request)
{
    node_query_take_answer(request->body);
    request_answer(request, json_object_new_object());
}

void ingest_open(void)
{
    timer = hub_timer(on_timer);
}

void ingest_close(void)
{
    event_free(timer);
}
