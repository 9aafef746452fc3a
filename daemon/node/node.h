/* rollcalld: one event loop, and no threads of its own. It listens on no network port.
 *
 *   monitor   samples the checks, and reports when a verdict changes
 *   listener  the local socket, where each slurmstepd tells of its step
 *   steps     what is known of each step, and what to say to its user
 *   uplink    the two requests to the hub: one reports, one waits for orders
 *   spool     events that the hub has yet to acknowledge
 */
#pragma once

#include <sys/queue.h>

#include "../service.h"
#include "api/call.h"
#include "binding/binding.h"
#include "health/standing.h"
#include "job/part.h"
#include "spool.h"

struct monitor {
    struct standing standings[MAX_CHECKS];
    struct check_memory memory;
    struct event *timer;
    int64_t full_at, costly_at; /* on the steady clock */
    bool reported;
    size_t ports_saved;
    char boot_id[40];
    char edition[40]; /* names the latest health event */
};

/* A step, for as long as its slurmstepd is connected. */
struct live_step {
    LIST_ENTRY(live_step) link;
    struct daemon *daemon;
    struct bufferevent *connection;
    struct part part;
    char *cores;
    bool opened, unreported;

    int verdicts_due;
    struct findings handed; /* to the hub; said here unless it takes them in time */
    int64_t handed_at, handed_number;
};

struct channel {
    struct call call;
    struct event *timer;
    bool busy;
};

struct uplink {
    CURLM *multi;
    struct event *timer;
    struct channel reports, orders;
    size_t batch, batch_limit;
    int64_t backoff;
    bool down; /* the last request failed */
    bool hurried;
};

struct daemon {
    struct service service;
    char name[MAX_HOST_NAME + 1];
    struct machine machine;
    struct monitor monitor;
    struct spool spool;
    struct uplink uplink;

    struct evconnlistener *listener;
    LIST_HEAD(, live_step) steps;
    struct event *handed_timer;
    uint64_t told[256]; /* hashes of a scope and a code, the oldest overwritten */
    size_t told_count;
};

void monitor_open(struct daemon *daemon);
void monitor_close(struct daemon *daemon);
void monitor_job_ended(struct daemon *daemon);

/* Sends the standing verdicts, if there are any yet. */
void monitor_report(struct daemon *daemon);

/* Ends strays and removes users' files from a full /dev/shm, as far as `result` calls for it. */
void clean_up(struct check_pass *pass, const struct check_result *result);

int listener_open(struct daemon *daemon);
void listener_close(struct daemon *daemon);
void listener_send(struct live_step *step, enum message_type type, const struct buf *fields);

void steps_open(struct daemon *daemon);

/* -EBADMSG if the connection should be dropped. */
int step_hear(struct live_step *step, const struct message *message);
void step_gone(struct live_step *step);

/* Puts the steps that have changed in the spool. */
void steps_report(struct daemon *daemon);

/* The hub has acknowledged something, or has been found to be away. */
void steps_settle(struct daemon *daemon);
void steps_say(struct daemon *daemon, json_object *order);

int uplink_open(struct daemon *daemon);
void uplink_close(struct daemon *daemon);

/* Takes over the event, and returns its number. */
int64_t uplink_queue(struct daemon *daemon, const char *type, json_object *event);

/* A healthy job's news can wait, and travel with the next. */
void uplink_flush(struct daemon *daemon, bool urgent);
