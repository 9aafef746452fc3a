/* Messages to users in simulated time: the hub's sender, each node's receiver and the plugin's own
 * output code, joined by a network that loses, repeats and delays, with restarts. */
#pragma once

#include "delivery/receiver.h"
#include "delivery/sender.h"
#include "spank/user_output.h"

#define STEP_NODES 3
#define SCRIPT STEP_NODES /* the index of the batch step, which is simulated like a node */
#define TICK 10

/* What the plugin sent. It sends all of it again to a restarted daemon. */
struct journal_entry {
    enum message_type type;
    struct buf fields;
};

/* One node's plugin and daemon, and what the hub has stored of it. */
struct node {
    struct step step;
    struct user_output plugin;
    struct {
        struct journal_entry *at;
        size_t count;
    } journal;
    size_t journal_read;
    struct findings found; /* by the daemon at launch */
    int64_t status, failed_at, ended_at;

    int64_t daemon_down_until;
    bool daemon_running, changed, old_plugin;
    struct step_report report;
    struct receiver receiver;
    struct shown_cache cache;
    struct names spool; /* reports as JSON; it survives restarts */
    struct hub_link link;
    int64_t report_sent_at;

    int64_t stored; /* on the hub: the number of the latest event */
    json_object *stored_report;
};

/* How the network misbehaves. */
struct network {
    uint32_t lost, repeated; /* percent */
    uint32_t delay;
    int cut_off; /* a node that no packet reaches or leaves, or -1 */
    bool loses_commands, loses_reports;
};

extern struct node nodes[STEP_NODES + 1]; /* the step's nodes, and then SCRIPT */
extern struct network network;            /* perfect until a test changes it */
extern struct user_messages hangs;        /* the verdicts of find_hang */
extern struct sender *sender;             /* NULL while the hub has nothing to deliver */
extern struct buf output;                 /* what the user has seen */
extern int64_t now;                       /* the simulated clock */
extern int64_t notify_done_at;            /* when the running `scontrol notify` ends, or 0 */
extern int notify_failures;               /* how many more of those will fail */
extern int commands_sent;                 /* by the hub to nodes */
extern bool has_script;                   /* whether there is a batch step */

/* Resets everything to a healthy step that is about to start. */
void begin(void);

/* Advances the clock, and runs every party at each tick. */
void run_for(int64_t duration);

/* How often `text` is in the user's output. */
int times_shown(const char *text);

/* Stops a node's daemon, which starts again after `duration`. */
void stop_daemon(struct node *node, int64_t duration);

/* Stops the hub for `duration`. Only its database survives. */
void restart_hub(int64_t duration);

/* Has the hub reach a verdict with this code, whose text is "verdict N;". */
void find_hang(const char *code);

/* Shows what the hub leaves to srun, as when srun exits. */
void srun_asks(void);

/* The hub's record of a message, which is added if there is none. */
struct message_record *record_of(const char *id);
