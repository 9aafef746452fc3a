/* Decodes what the nodes send. A report is decoded whole before any of it is used, and is
 * acknowledged only once it is stored. An event that was stored before is skipped.
 *
 * Reports that arrive close together share a transaction.
 */
#include "base/clock.h"
#include "health/truncate.h"
#include "hub/api/routes.h"
#include "hub/cluster/incident_log.h"
#include "hub/cluster/inventory.h"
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
#define MAX_BATCH 256 /* events; each is kept decoded until it is stored */

/* A report that waits to be stored. */
struct pending_report {
    struct node_report report;
    struct names texts; /* for each event: a step report as JSON, or else empty */
};

static struct event *timer;
static int64_t stored_at;
static size_t unstored; /* events that wait for it */

/* Decodes the request's body, or refuses the request and returns false. */
static bool decode_body(struct request *request, const struct schema *schema, void *value)
{
    struct codec_error error;
    if (codec_decode(schema, value, request->body, &error) == 0)
        return true;
    request_refuse(request, MHD_HTTP_BAD_REQUEST, "%s", error.text);
    return false;
}

/* NULL if the request has been refused, or waits for Slurm's list of nodes. */
static struct node *sender(struct request *request, const char *name)
{
    struct node *node = node_table_find(name);
    if (!node)
        drain_notice_unknown_node();
    if (!node && slurm_view())
        request_refuse(request, MHD_HTTP_NOT_FOUND,
                       "Slurm has no node %.80s; unless it is yet to be added, give its NodeName "
                       "with: rollcalld --node",
                       name);
    else if (!node && !request_wait(request, TOPIC_SLURM, SECOND))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub has not reached slurmctld");
    return node;
}

/* Moves a message's readings, if it has any, into the session. */
static void keep_readings(struct node_session *session, struct node_readings *readings)
{
    if (!readings->present)
        return;
    if (!readings->gpu_table && node_readings_get(readings, "gpu_count", 0)) {
        readings->gpu_table = session->readings.gpu_table;
        session->readings.gpu_table = NULL;
    }
    codec_free(&node_readings_schema, &session->readings);
    session->readings = *readings;
    *readings = (struct node_readings){0};
}

static void take_health(struct node *node, struct node_event *event)
{
    struct node_session *session = session_of(node);
    struct health_report *health = &event->health;
    int64_t now = policy_time(), time = event->time ? min64(event->time, now) : now;
    const char *boot = session->inventory.boot_id;
    bool rebooted = boot && !text_equal(boot, health->boot_id);
    if (rebooted) {
        db_node_add_note(node, time, NOTE_REBOOTED);
        findings_free(&node->findings); /* a fault that outlives a reboot is new evidence */
    }
    health_truncate(&health->findings);
    incident_log_take_health(node, event, time);
    node_set_findings(node, &health->findings, now);
    node_session_read_health(node, health);
    inventory_record(node->name, &(struct inventory_reading){health->traits, time, rebooted});
    node->has_reported = true;
    keep_readings(session, &health->readings);
    if (now - time < hub_config()->heartbeat) /* not one that has waited in the spool */
        timeseries_add(node);
    free(session->health_seq);
    session->health_seq = text_format("%s-%lld", event->stream, (long long)event->number);
    db_node_store_health(node, event->source, session->health_seq, time);
}

/* How long ago the event happened, or less. */
static int64_t age_of(const struct node *node, const struct node_event *event)
{
    int64_t time = event->time - session_of(node)->clock_offsets[0];
    return event->time ? max64(clock_wall() - time, 0) : 0;
}

static void take_event(struct node *node, struct node_event *event, const char *text)
{
    int64_t last = db_stream_advance(node, event->stream, event->number);
    if (event->number <= last)
        return;
    if (event->number > last + 1) {
        auto_free char *note = text_format(
            "%lld of its events are missing: its spool was full, or the database is a copy or new",
            (long long)(event->number - last - 1));
        db_node_add_note(node, clock_wall(), note);
    }
    if (event->type == EVENT_HEALTH)
        take_health(node, event);
    else if (event->type == EVENT_STEP_REPORT)
        step_ingest(node, event, text);
    else if (event->type == EVENT_STALL)
        hang_monitor_take_stall(event->job, node->name, event->routine, age_of(node, event));
    else if (event->type == EVENT_HARDWARE)
        incident_log_take_hardware(node, event);
    else if (event->type == EVENT_CAPTURE)
        incident_log_take_capture(node, event);
    else
        log_debug("%s sent an event of an unknown type, which is ignored", node->name);
}

static void pending_report_clear(struct pending_report *pending)
{
    codec_free(&node_report_schema, &pending->report);
    names_free(&pending->texts);
}

static void store_reports(void)
{
    struct request *request;
    db_begin(false);
    for (request = requests_waiting(TOPIC_STORE); request; request = LIST_NEXT(request, link)) {
        struct pending_report *pending = request->context;
        struct node *node = node_table_find(pending->report.node);
        for (size_t i = 0; node && i < pending->report.events.count; i++)
            take_event(node, &pending->report.events.at[i], pending->texts.at[i]);
    }
    int error = db_commit();
    while ((request = requests_waiting(TOPIC_STORE))) {
        struct pending_report *pending = request->context;
        struct node *node = sender(request, pending->report.node);
        if (!node)
            continue;
        session_of(node)->behind = error || pending->report.backlog > 0;
        pending_report_clear(pending);
        if (error)
            request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub cannot store it: %s",
                           db_error());
        else
            request_answer(request, json_object_new_object());
    }
    unstored = 0;
    stored_at = clock_steady();
    requests_wake(TOPIC_JOBS);
}

/* A larger cluster's reports wait longer for others to share their transaction. */
static int64_t store_delay(void)
{
    int64_t gap = min64((int64_t)node_table()->nodes.count / 200, SECOND / 5);
    return max64(stored_at + gap - clock_steady(), 0);
}

static void mark_heard(struct node *node)
{
    liveness_heard(node);
    if (node->silent)
        drain_schedule(SECOND / 20);
}

static void free_report(void *pending)
{
    pending_report_clear(pending);
    free(pending);
}

/* A parsed step report is ten times as large as its text. Writing and freeing it now, while it is
 * in the CPU's cache, takes half the time that it would in the transaction. */
static bool decode_report(struct request *request, struct pending_report *pending)
{
    if (!decode_body(request, &node_report_schema, &pending->report))
        return false;
    json_drop(&request->body);
    array_each (event, &pending->report.events) {
        bool is_step = event->type == EVENT_STEP_REPORT;
        names_add(&pending->texts, is_step ? json_write(event->source) : "");
        if (is_step)
            json_drop(&event->source);
    }
    return true;
}

void serve_report(struct request *request)
{
    if (!request->context) {
        request->context = xcalloc(1, sizeof(struct pending_report));
        request->free_context = free_report;
        if (!decode_report(request, request->context))
            return;
    }
    const struct pending_report *pending = request->context;
    struct node *node = sender(request, pending->report.node);
    if (!node)
        return;
    mark_heard(node);
    if (unstored >= MAX_BATCH)
        store_reports();
    unstored += pending->report.events.count;
    if (request_wait(request, TOPIC_STORE, MINUTE))
        timer_hasten(timer, store_delay());
    else
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub is too busy to store it");
}

/* Sets the request's `mark` to how long to hold it open. */
static void take_heartbeat(struct request *request, struct node *node, struct heartbeat *beat)
{
    struct node_session *session = session_of(node);
    const char *health_seq = beat->health_seq;
    mark_heard(node);
    keep_readings(session, &beat->readings);
    timeseries_add(node);
    text_replace(&session->version, beat->version);
    text_replace(&session->config_error, beat->config_error);
    /* Without a health_seq the node has events to send, and they may yet bring a change of health.
     */
    if (health_seq || !node->current)
        session->behind = !health_seq || !text_equal(health_seq, session->health_seq);
    if (health_seq && session->behind)
        node_send_command(node, &(struct node_command){COMMAND_HEALTH});
    if (session->heartbeat) /* of a daemon that has gone */
        request_answer(session->heartbeat, json_object_new_object());
    if (beat->real_memory >= 0 && beat->real_memory != session->real_memory)
        node_send_command(
            node, &(struct node_command){COMMAND_EXPECT, .real_memory = session->real_memory});

    int64_t arrived = clock_wall() - (clock_steady() - request->arrived);
    session->clock_offsets[1] = session->clock_offsets[0];
    session->clock_offsets[0] = beat->clock < 0 ? 0 : beat->clock - arrived;
    /* A heartbeat that a frozen hub or a partition has delayed says nothing about the present. It
     * shows as a jump in the node's clock offset. */
    if (health_seq && !session->behind &&
        llabs(session->clock_offsets[0] - session->clock_offsets[1]) <= MAX_HEARTBEAT_JITTER)
        node->confirmed_at = policy_time();
    request->mark = beat->wait;
    request->context = session;
    request->long_poll = &session->heartbeat;
    json_drop(&request->body);
}

void serve_heartbeat(struct request *request)
{
    CLEANUP(heartbeat_free) struct heartbeat beat = {0};
    if (!request->context && decode_body(request, &heartbeat_schema, &beat)) {
        struct node *node = sender(request, beat.node);
        if (node)
            take_heartbeat(request, node, &beat);
    }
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
    CLEANUP(node_answer_free) struct node_answer answer = {0};
    if (!decode_body(request, &node_answer_schema, &answer))
        return;
    node_query_take_answer(&answer);
    request_answer(request, json_object_new_object());
}

void ingest_open(void)
{
    timer = hub_timer(store_reports);
}

void ingest_close(void)
{
    event_free(timer);
}
