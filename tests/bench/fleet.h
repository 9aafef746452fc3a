/* A simulated fleet: many daemons in one process, which speak the real protocol to a real hub.
 *
 *   fleet       the nodes' events, and the commands that a benchmark gives on standard input
 *   fleet_link  each node's two connections, signed and retried as rollcalld's are
 */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "api/json.h"
#include "api/session.h"
#include "config/config.h"

struct lane {
    struct member *member;
    struct evhttp_connection *connection;
    struct event *timer;
    struct session sealed_in;
    char *credential; /* NULL unless a request is under way */
    /* A request that the hub put off before it opened munge's credential is sent again as it is.
     * Real nodes would sign anew side by side, but here each would hold all the others up. */
    char *unspent;
    struct buf body;
    int64_t backoff;
};

struct member {
    char name[16];
    struct session session;
    struct lane reports, orders;
    struct names events; /* unacknowledged */
    size_t batch;
    int64_t number, health_number, real_memory;
    bool down, answered;
};

struct fleet {
    struct event_base *base;
    struct config config;
    struct member *members;
    size_t count;
    char stream[24];
    json_object *health, *well, *failed; /* real events, to make others from */
    int64_t answered, unacknowledged, acknowledged, heartbeats, failures;
};

extern struct fleet fleet;

void link_open(struct member *member);

/* Copies the event, and sends it within `delay`. */
void link_queue(struct member *member, json_object *event, int64_t delay);
void member_obey(struct member *member, json_object *order);
void timer_within(struct event *timer, int64_t delay);
