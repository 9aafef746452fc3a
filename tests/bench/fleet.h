/* A simulated fleet: many daemons in one process, which speak the real protocol to a real hub.
 *
 *   fleet       the nodes' events, and the commands that a benchmark gives on standard input
 *   fleet_link  each node's reports and heartbeats, sent with rollcalld's own client
 *   fleet_ranks a job with ranks on every node, which waits or hangs
 */
#pragma once

#include "node/hub_client/hub_request.h"
#include "proto/command.h"
#include "proto/report.h"

struct lane {
    struct member *member;
    struct hub_request request;
    struct event *timer;
    int64_t backoff;
};

struct member {
    char name[16];
    struct hub_client client;
    struct lane reports, heartbeat;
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
    struct node_event health, healthy, failed; /* real events, to make others from */
    int64_t answered, unacknowledged, acknowledged, heartbeats, failures;
    int64_t stalls, snapshots, snapshot_bytes, wrong_messages;
    int64_t shown_after; /* from the hang's start until its proof came for display; 0 until then */
};

extern struct fleet fleet;

/* Starts a node's heartbeats. */
void link_open(struct member *member);

/* Copies the event, and sends it within `delay`. */
void link_queue(struct member *member, struct node_event *event, int64_t delay);

/* Does what one of the hub's commands asks. */
void member_handle_command(struct member *member, const struct node_command *command);

/* The same for the commands about the job of fleet_ranks.c. */
void ranks_handle_command(struct member *member, const struct node_command *command);

/* Does what a line of standard input asks of that job, if anything. */
void ranks_take_line(const char *line);

/* Makes the timer fire within `delay`. */
void timer_within(struct event *timer, int64_t delay);
