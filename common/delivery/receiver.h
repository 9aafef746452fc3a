/* The node daemon's half of protocol.h, for one step. It is pure: events and the time go in, and
 * messages for slurmstepd come out through a callback.
 *
 * slurmstepd asks for a verdict after the launch check, and after the first failed task. A step
 * with no finding is answered at once. Otherwise the answer waits until the hub has the findings,
 * so that a step which ends at once can still print. If the hub is away, the answer carries them.
 */
#pragma once

#include "delivery/protocol.h"
#include "job/facts.h"
#include "proto/step_report.h"

/* How long the hub has to take a finding: within the plugin's deadline, with time to answer. */
#define HANDOVER_TIMEOUT (DAEMON_DEADLINE * 7 / 10)

/* What this node's steps have shown lately, so that a job's later steps do not wait for the hub or
 * repeat it. Start it as {0}. */
struct shown_cache {
    uint64_t hashes[256]; /* of a scope and a code; the oldest is overwritten */
    size_t count;
};

/* The state of the daemon's connection to the hub. */
struct hub_link {
    bool down;
    int64_t acknowledged; /* the number of the latest event that the hub has stored */
};

/* Set the members above the blank line, and zero the rest. */
struct receiver {
    struct step_report *report; /* its findings, `holding` and `shown` are updated */
    struct shown_cache *cache;
    struct node_lookup own_node; /* for the verdicts that this node makes by itself */
    bool enabled;                /* the site shows messages to this user */
    bool plugin_acknowledges;    /* false for a plugin that is older than ids */
    void (*send)(void *context, enum message_type type, const struct buf *fields);
    void (*report_changed)(void *context);
    void *context;
    bool srun_crashed; /* one of this script's did; set it before the script's failure */

    int questions;           /* from slurmstepd, and not yet answered */
    bool answered_before;    /* the layout report goes with the first answer only */
    struct findings pending; /* shown here unless the hub takes them */
    struct findings crash;   /* the same, for this node's own view of a crash */
    int64_t waiting_since;   /* 0 if no answer waits */
    int64_t event;           /* the number of the report that has the findings; 0 until queued */
};

/* Whether the step asked for --rollcall-report, and can get it at launch. */
bool receiver_owes_layout(const struct receiver *receiver);

/* Takes slurmstepd's question, and adds `found` to the report. With `hold` the answer waits for the
 * hub even without a finding. Call receiver_run next. */
void receiver_ask(struct receiver *receiver, const struct findings *found, bool hold, int64_t now);

/* The same for a task that failed `age` ago. The node also judges the crash. */
void receiver_ask_after_failure(struct receiver *receiver, const struct findings *found,
                                int64_t age, int64_t now);

/* Notes that the step's report was queued for the hub as this event. */
void receiver_report_queued(struct receiver *receiver, int64_t event);

/* Answers slurmstepd if it is time. Returns when to call again, or 0. Call it also whenever the
 * link changes. */
int64_t receiver_run(struct receiver *receiver, struct hub_link link, int64_t now);

/* Passes the hub's command on to slurmstepd. */
void receiver_show(struct receiver *receiver, const struct command_message *command);

/* Takes slurmstepd's acknowledgement of a message. */
void receiver_shown(struct receiver *receiver, const char *id);

/* Frees what it holds. */
void receiver_free(struct receiver *receiver);
