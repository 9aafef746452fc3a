/* The hub's side of each node's daemon: what it last sent, and the commands that wait for it. */
#pragma once

#include "hub/cluster/peers.h"
#include "hub/cluster/series.h"
#include "hub/policy/cluster.h"
#include "proto/command.h"
#include "proto/report.h"

/* The parts of a node's latest health event that are kept in memory. The database has all. */
struct node_inventory {
    char *boot_id;
    const char *shape, *cpu_model,
        *cpu_flags;   /* these and the peer's versions are in text_pool.h */
    struct peer peer; /* without its name and build */
};

/* The hub's side of a node: `context` in struct node. Times are on the steady clock. */
struct node_session {
    int64_t heard;    /* 0 if not since the hub started or the node was away */
    int64_t expected; /* from when silence counts */
    bool behind;      /* it has events or a change of health still to send */
    int64_t real_memory;
    uint64_t build;           /* a hash of what Slurm says that it has */
    int64_t clock_offsets[2]; /* of its latest heartbeats, from the hub's wall clock */
    char *health_seq, *version, *config_error;
    struct node_inventory inventory;
    struct node_readings readings;
    json_object *commands;     /* a list, already encoded for the heartbeat's reply */
    struct request *heartbeat; /* its open heartbeat */

    /* Private to failure_notices.c: the faults that were last sent, how often, and when next. */
    struct failure_notice {
        uint64_t digest;
        int sends;
        int64_t due;
    } failure_notice;

    /* Private to timeseries.c. */
    struct series series;
    bool series_loaded;
    int64_t series_unsaved; /* since when, or 0 */
};

/* The node's session. */
static inline struct node_session *session_of(const struct node *node)
{
    return node->context;
}

/* Gives a new node its session, and loads what is stored of it. */
void node_session_open(struct node *node);

/* Answers its open heartbeat, and frees it. Accepts NULL. */
void node_session_free(struct node_session *session);

/* Takes the inventory and mounts from a health report. */
void node_session_read_health(struct node *node, const struct health_report *health);

/* Queues a copy of a command for the node's heartbeat, unless an equal one waits. A full queue
 * drops its oldest. */
void node_send_command(struct node *node, const struct node_command *command);

/* The same for a command that has been encoded once for many nodes. */
void node_send_encoded(struct node *node, json_object *command);

/* Removes the queued commands that would show a message to this step's user. */
void node_withdraw_messages(struct node *node, const struct step_address *step);
