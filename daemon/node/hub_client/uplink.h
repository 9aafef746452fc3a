/* The node's link to the hub: events go out through the spool, and commands come back in the reply
 * to a heartbeat, which the hub holds open until it has one or the next heartbeat is due. */
#pragma once

#include "proto/command.h"
#include "proto/report.h"

/* The uplink's calls to the modules above it. */
struct uplink_callbacks {
    void (*before_report)(void);                            /* queue the events that were put off */
    void (*fill_heartbeat)(struct heartbeat *beat);         /* add the node's health */
    void (*on_command)(const struct node_command *command); /* the command is borrowed */
    void (*after_request)(void); /* a report or a heartbeat has succeeded or failed */
};

/* Opens the spool and starts the heartbeat. Logs its own failure. */
int uplink_open(const struct uplink_callbacks *callbacks);

/* Abandons the requests under way. Unacknowledged events stay in the spool's file. */
void uplink_close(void);

/* Dates and spools a copy of an event. Returns its number, or a negative errno. */
int64_t uplink_queue(struct node_event *event);

/* Sends the spooled events: at once if `urgent`, or else within a second, so that they batch. */
void uplink_flush(bool urgent);

/* Sends the spooled events within `delay`. */
void uplink_flush_within(int64_t delay);

/* Sends the spooled events now, and holds answers for a moment until the hub has stored them. */
void uplink_flush_before_answers(void);

/* Answers the command that had this `request`, with a copy of the answer. It is sent once,
 * and is not spooled. */
void uplink_answer(int64_t request, const struct node_answer *answer);

/* What the hub has received. */
struct uplink_status {
    bool down;            /* the latest request failed */
    size_t unsent;        /* the number of spooled events */
    int64_t acknowledged; /* the highest event number that it has acknowledged */
    const char *stream;   /* identifies this run of the daemon; event numbers count within it */
};

/* The link's current state. */
struct uplink_status uplink_status(void);
