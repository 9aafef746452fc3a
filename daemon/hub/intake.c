/* What the nodes send. A report is checked whole before any of it is used, and is acknowledged only
 * once it is stored. An event that was stored before is passed over.
 *
 * Reports that come close together share a transaction.
 */
#include <microhttpd.h>

#include "base/clock.h"
#include "health/truncate.h"
#include "hub.h"

#define MAX_HEARTBEAT_JITTER (SECOND / 2)
#define MAX_BATCH 64 /* reports; each is held parsed */
#define MAX_HEARTBEAT_WAIT (10 * MINUTE)

/* NULL if the request has been refused, or waits for Slurm's list of nodes. */
static struct node *sender(struct request *request)
{
    struct hub *hub = request->hub;
    const char *name = json_text(request->body, "node");
    struct node *node = name ? roster_find(hub, name) : NULL;
    if (!name)
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "\"node\" is missing");
    else if (!node && hub->view)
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

static void keep_readings(struct contact *contact, json_object *message)
{
    json_object *readings = json_member(message, "readings", json_type_object);
    if (!readings)
        return;
    json_drop(&contact->readings);
    contact->readings = json_object_get(readings);
}

static void take_health(struct hub *hub, struct node *node, json_object *event)
{
    struct contact *contact = contact_of(node);
    auto_findings struct findings findings = {0};
    int64_t now = trouble_now(hub), time = min64(json_number(event, "time", now), now);
    const char *boot = contact->profile.boot_id;
    if (boot && !text_equal(boot, json_text(event, "boot_id"))) {
        record_note(hub, node, time, "has rebooted");
        findings_free(&node->findings); /* a fault that outlives a reboot is new evidence */
    }
    json_findings(event, &findings);
    health_truncate(&findings);
    node_set_findings(node, &findings, now);
    roster_read_health(node, event);
    json_set_findings(event, &node->findings);
    keep_readings(contact, event);
    if (now - time < hub->service.config.heartbeat) /* not one that has waited in the spool */
        trends_note(hub, node);
    free(contact->edition);
    contact->edition = text_format("%s-%lld", json_text(event, "stream"),
                                   (long long)json_number(event, "number", 0));
    record_health(hub, node, event, time);
}

static void take_event(struct hub *hub, struct node *node, json_object *event)
{
    const char *type = json_text(event, "type"), *stream = json_text(event, "stream");
    int64_t number = json_number(event, "number", 0);
    int64_t last =
        store_number(&hub->store, 0, "SELECT number FROM stream WHERE node = ? AND name = ?",
                     TEXT(node->name), TEXT(stream));
    if (number <= last)
        return;
    store_run(&hub->store, "REPLACE INTO stream VALUES (?, ?, ?, ?)", TEXT(node->name),
              TEXT(stream), NUMBER(number), NUMBER(clock_wall()));
    if (number > last + 1) {
        auto_free char *note = text_format(
            "%lld of its events are missing: its spool was full, or the database is a copy or new",
            (long long)(number - last - 1));
        record_note(hub, node, clock_wall(), note);
    }
    if (text_equal(type, "health"))
        take_health(hub, node, event);
    else if (text_equal(type, "part"))
        jobs_store_part(hub, node, event);
    else if (text_equal(type, "stall"))
        vigil_begin(hub, json_number(event, "job", 0));
}

static void store_reports(struct hub *hub)
{
    struct request *request;
    store_begin(&hub->store, false);
    LIST_FOREACH (request, &hub->waiting[TOPIC_STORE], link) {
        struct node *node = roster_find(hub, json_text(request->body, "node"));
        json_object *events = json_list(request->body, "events");
        json_each (event, events)
            if (node)
                take_event(hub, node, event);
    }
    int error = record_commit(hub);
    while ((request = LIST_FIRST(&hub->waiting[TOPIC_STORE]))) {
        struct node *node = sender(request);
        if (!node)
            continue;
        contact_of(node)->behind = error || json_number(request->body, "backlog", 0) > 0;
        json_drop(&request->body);
        if (error)
            request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub cannot store it: %s",
                           buf_text(&hub->store.error));
        else
            request_answer(request, json_object_new_object());
    }
    hub->unstored = 0;
    requests_wake(hub, TOPIC_JOBS);
}

static void on_timer(evutil_socket_t fd, short what, void *hub)
{
    (void)fd, (void)what;
    store_reports(hub);
    http_send_bunch(hub);
}

void serve_report(struct request *request)
{
    struct hub *hub = request->hub;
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
    roster_heard(hub, node);
    if (hub->unstored++ >= MAX_BATCH)
        store_reports(hub);
    if (request_wait(request, TOPIC_STORE, MINUTE))
        timer_hasten(hub->intake_timer, http_until_bunch(hub));
    else
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub has not got to it");
}

static void compare_notes(const struct request *request, struct node *node)
{
    struct contact *contact = contact_of(node);
    int64_t arrived = clock_wall() - (clock_steady() - request->arrived);
    contact->clock_offsets[1] = contact->clock_offsets[0];
    contact->clock_offsets[0] = max64(json_number(request->body, "clock", arrived), 0) - arrived;
    if (json_number(request->body, "real_memory", contact->real_memory) == contact->real_memory)
        return;
    json_object *order = json_object_new_object();
    json_set_text(order, "type", "expect");
    json_set_number(order, "real_memory", contact->real_memory);
    roster_order(node, order);
}

/* Leaves in `mark` how long to hold it. */
static void take_heartbeat(struct request *request, struct node *node)
{
    struct contact *contact = contact_of(node);
    const char *edition = json_text(request->body, "health");
    roster_heard(request->hub, node);
    keep_readings(contact, request->body);
    trends_note(request->hub, node);
    text_replace(&contact->version, json_text(request->body, "version"));
    text_replace(&contact->config_error, json_text(request->body, "config_error"));
    /* Without an edition it has events to send, and they may yet bring a change of health. */
    if (edition || !node->current)
        contact->behind = !edition || !text_equal(edition, contact->edition);
    if (edition && contact->behind)
        roster_order_type(node, "health");
    if (contact->listening) /* of a daemon that has gone */
        request_answer(contact->listening, json_object_new_object());
    compare_notes(request, node);
    /* A heartbeat that a frozen hub or a partition has held up says nothing about the present. It
     * shows as a jump in the node's clock offset. */
    if (edition && !contact->behind &&
        llabs(contact->clock_offsets[0] - contact->clock_offsets[1]) <= MAX_HEARTBEAT_JITTER)
        node->confirmed_at = trouble_now(request->hub);
    request->mark = max64(min64(json_number(request->body, "wait", 0), MAX_HEARTBEAT_WAIT), 0);
    request->contact = contact;
    json_drop(&request->body);
}

void serve_heartbeat(struct request *request)
{
    struct node *node = request->contact ? NULL : sender(request);
    if (node)
        take_heartbeat(request, node);
    struct contact *contact = request->contact;
    if (!contact)
        return;
    if (!json_length(contact->orders) && request_wait(request, TOPIC_OWN, request->mark)) {
        contact->listening = request;
        return;
    }
    json_object *reply = json_object_new_object();
    json_set(reply, "orders", contact->orders ? contact->orders : json_object_new_array());
    contact->orders = NULL;
    request_answer(request, reply);
}

void intake_open(struct hub *hub)
{
    hub->intake_timer = timer_new(&hub->service, on_timer, hub);
}

void intake_close(struct hub *hub)
{
    event_free(hub->intake_timer);
}
