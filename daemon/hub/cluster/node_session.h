/* The hub's side of each node's daemon: what it last sent, and the commands that wait for it. */
#pragma once

#include "hub/cluster/peers.h"
#include "hub/cluster/series.h"
#include "hub/policy/cluster.h"
#include "proto/command.h"

/* What others ask of a node's latest health event. The whole of that is in the store. */
struct node_inventory {
    char *boot_id, *shape, *cpu_model, *cpu_flags;
    char *versions[INVENTORY_COUNT];
    struct peer peer; /* with those versions, and without its name and build */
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
    json_object *readings;
    json_object *commands;
    struct request *heartbeat; /* its open heartbeat */

    /* trends.c's own. */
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

/* Takes the inventory and mounts from a health event, which may be NULL. */
void node_session_read_health(struct node *node, json_object *event);

/* Queues a command for the node's heartbeat, and takes ownership of it. */
void node_send_command(struct node *node, json_object *command);

/* Removes the queued commands that would show a message to this step's user. */
void node_withdraw_messages(struct node *node, const struct step_address *step);

/* Queues a command that has only a type. */
void node_send_command_type(struct node *node, const char *type);
