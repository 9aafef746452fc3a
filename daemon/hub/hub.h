/* rollcall-hub: one event loop; only a call to munged takes a thread. It never calls Slurm itself.
 *
 *   http      requests and their answers
 *   access    who sent a request, and whether they may
 *   lobby     accepts connections, and lets users' requests pass a crowd of nodes
 *   doorman   bounds the connections, and each user's share of the hub
 *   routes    the table of routes; intake, status, why, untold and admin serve them
 *   roster    the nodes: Slurm's view of each, what it last said, and its orders
 *   slurm     one conversation at a time with slurmctld, through a child
 *   topology  the chassis and switches above the modules
 *   drainer   runs the policy, and stores each action before it is taken
 *   notifier  tells admins of the actions; delivery makes each attempt
 *   trouble   a damaged or full database, a clock that steps, a slurmctld that forgets
 *   retention keeps the database within its age and size
 *   metrics   the page that Prometheus scrapes
 *   backup    copies of the database, and restoring one
 *   jobs      steps and their parts, in the store
 *   identity  tells apart jobs that share an id; job_lookup asks Slurm which has it now
 *   shelf     the parts of large steps, kept parsed for a while
 *   inquiry   all the steps of a job, and their findings together
 *   canvass   asks a job's nodes one question, and gathers their answers
 *   vigil     judges a job's snapshots when its nodes say that ranks are held
 *   teller    gets each step's verdict to its user, once
 *   outcomes  keeps how each job ended; suspects weighs them, and prober tests those named
 *   web       the page in web/; map, recent and trends (readings over time) answer it
 */
#pragma once

#include <sys/queue.h>

#include "http.h"
#include "hub/cluster/peers.h"
#include "hub/cluster/series.h"
#include "hub/policy/policy.h"
#include "hub/policy/polling.h"
#include "jobs.h"
#include "lib/worker.h"
#include "outage_log.h"
#include "store.h"
#include "store_monitor.h"

/* What others ask of a node's latest health event. The whole of that is in the store. */
struct profile {
    char *boot_id, *shape, *cpu_model, *cpu_flags;
    char *versions[INVENTORY_COUNT];
    struct peer peer; /* with those versions, and without its name and build */
};

/* The hub's side of a node: `context` in struct node. Times are on the steady clock. */
struct contact {
    int64_t heard;    /* 0 if not since the hub started or the node was away */
    int64_t expected; /* from when silence counts */
    bool behind;      /* it has events or a change of health still to send */
    int64_t real_memory;
    uint64_t build;           /* a hash of what Slurm says that it has */
    int64_t clock_offsets[2]; /* of its latest heartbeats, from the hub's wall clock */
    char *edition, *version, *config_error;
    struct profile profile;
    json_object *readings;
    json_object *orders;
    struct request *listening; /* its open heartbeat */

    /* trends.c's own. */
    struct series series;
    bool series_loaded;
    int64_t series_unsaved; /* since when, or 0 */
};

/* An action on its way to Slurm. */
struct errand {
    int64_t id; /* in the history */
    enum verb verb;
    enum hold_kind kind;
    bool provisional;
    char code[CODE_SIZE];
    char *nodes, *reason;
};

struct errands {
    struct errand *at;
    size_t count;
};

struct slurm_talk {
    struct worker *worker; /* NULL when there is none */
    int notices;
    void (*done)(struct hub *hub, json_object *reply, const char *error);
};

struct drainer {
    struct event *timer;
    struct plan plan; /* the latest, for its findings */
    struct errands queued, sent;
    int64_t asked_at, seen_at; /* when the latest look, and the latest good one, began */
    int64_t heard_at;          /* when that one ended */
    bool look_wanted;
    struct polling polling;
    json_object *updated;     /* slurmctld's update times for the parts of `view`, or NULL */
    int failed_looks;         /* in a row */
    int64_t failed_at;        /* when the latest of them ended */
    char *no_slurm;           /* why the latest look failed */
    struct findings failures; /* what Slurm last refused */
    struct names logged;
};

struct topology {
    struct event *timer;
    struct worker *worker;
    char *text, *error; /* Slurm's last good answer; why the latest look failed */
    struct names left_out;
};

/* The search for suspects. Times are on the steady clock. */
struct sleuth {
    struct worker *worker; /* NULL when there is none */
    struct ledger *ledger; /* for the child, while it is forked */
    json_object *answer;   /* NULL if the latest search failed */
    int64_t began, answer_of, rest_until;
};

struct prober {
    struct event *timer;
    struct worker *worker; /* sinfo, or the hunt */
    bool due;              /* once the search for suspects has ended */
    int64_t action;        /* the hunt's id in the history */
};

enum channel_kind { CHANNEL_WEBHOOK, CHANNEL_COMMAND, CHANNEL_COUNT };

/* Times are on the steady clock. */
struct notifier {
    struct event *timer;
    int64_t gathering_since, limit_seen_at;
    struct outage_log outage_log;
    struct channel {
        struct hub *hub;
        enum channel_kind kind;
        struct worker *worker; /* NULL when there is none */
        int64_t id;            /* its message's, in the outbox */
        json_object *message;  /* for the child, while it is forked */
        int64_t failures;      /* in a row */
        int64_t retry_at;
        char error[256];
        int64_t delivered, failed, dropped; /* since the start */
    } channels[CHANNEL_COUNT];
};

struct metrics {
    struct buf page;
    int64_t good_until; /* on the steady clock */
    int64_t *told;      /* by row of `codes` */
};

struct retention {
    struct event *timer;
    int64_t streams_due;
    int64_t clock_gap; /* from the steady clock to the wall clock, at the start */
};

struct trends {
    struct event *timer;
    struct names names; /* of the readings */
};

struct hub {
    struct service service;
    struct store store;
    struct store_monitor store_monitor;
    struct cluster cluster;
    json_object *view; /* Slurm's, as last seen */
    struct slurm_talk slurm;
    struct job_lookup job_lookup;
    struct event *intake_timer;
    int unstored; /* reports that wait for it */
    struct shelf shelf;
    struct retention retention;
    struct drainer drainer;
    struct sleuth sleuth;
    struct prober prober;
    struct topology topology;
    struct notifier notifier;
    struct metrics metrics;
    struct trends trends;
    int64_t map_rests_until;
    struct findings silences; /* of whole modules, or of everyone */
    struct event *outcomes_timer;
    int64_t ticked_at;
    int64_t clock_gap; /* from the steady clock to the wall clock, as last seen */

    struct lobby lobby;
    struct doorman doorman;
    struct certificate certificate;
    unsigned char pass_key[AUTH_KEY_BYTES];
    struct server tls_server, plain_server;
    struct event *server_timer, *bunch_timer;
    int64_t bunch_sent_at;
    bool stopping;
    LIST_HEAD(, request) answered; /* after a wait, and not sent yet */
    LIST_HEAD(, request) waiting[TOPIC_JOBS + 1];

    LIST_HEAD(, canvass) canvasses;
    int64_t canvass_id;
    LIST_HEAD(, vigil) vigils;

    TAILQ_HEAD(, watch) watches;
    void *watches_by_step;
};

/* retention.c */
void retention_open(struct hub *hub);
void retention_close(struct hub *hub);

/* intake.c */
void intake_open(struct hub *hub);
void intake_close(struct hub *hub);

/* roster.c */
static inline struct contact *contact_of(const struct node *node)
{
    return node->context;
}

/* Makes the cluster match `view` and the config. */
void roster_update(struct hub *hub);
void roster_close(struct hub *hub);

/* By NodeName or host name. */
struct node *roster_find(const struct hub *hub, const char *name);

/* The nodes that a hostlist of nodes and modules names, or all for NULL. Otherwise it has refused
 * the request, or made it wait for Slurm. The caller frees `nodes->at`. */
bool roster_select(struct request *request, const char *text, struct indexes *nodes);

/* Whether a hostlist names any of the nodes, which are in rising order. */
bool roster_names_any(const struct hub *hub, const char *hostlist, const struct indexes *nodes);
const char *roster_module(const struct hub *hub, const struct node *node);
struct node_lookup roster_surroundings(struct hub *hub);
void roster_read_health(struct node *node, json_object *event);
void roster_heard(struct hub *hub, struct node *node);
void roster_notice_silence(struct hub *hub);

/* Takes over the order. */
void roster_order(struct node *node, json_object *order);
void roster_order_type(struct node *node, const char *type);

/* oddities.c. The first gives an item for each node, or NULL; the caller frees it before any node
 * reports again. */
struct peer *oddities_find(const struct hub *hub);
void oddities_describe(const struct peer *peers, const struct indexes *nodes, struct findings *out);

/* trends.c. The second adds the node's latest readings. */
void trends_open(struct hub *hub);
void trends_note(struct hub *hub, const struct node *node);
void trends_save(struct hub *hub);
void trends_close(struct hub *hub);

/* topology.c. The first asks Slurm now, and from time to time after, if the config says so. */
void topology_look(struct hub *hub);
void topology_apply(struct hub *hub, struct cluster *cluster);
void topology_findings(const struct hub *hub, struct findings *out);
void topology_close(struct hub *hub);

/* records.c: nodes and actions in the store. Call the writers inside a transaction. */
void record_load_node(struct hub *hub, struct node *node);
void record_health(struct hub *hub, const struct node *node, json_object *event, int64_t time);
void record_note(struct hub *hub, const struct node *node, int64_t time, const char *note);

struct deed {
    const char *verb, *nodes, *code, *reason, *actor;
    const struct findings *evidence;
    bool dry_run, pending;
    bool quiet; /* no notification is sent for it */
};

int64_t record_action(struct hub *hub, const struct deed *deed);
void record_outcome(struct hub *hub, int64_t id, const char *outcome, const char *error);

/* These commit, and log a failure. The second first writes the holds that have changed. */
int record_commit(struct hub *hub);
int record_commit_holds(struct hub *hub);

/* trouble.c. The wall clock, for the policy, whose times it first moves if that has stepped. */
int64_t trouble_now(struct hub *hub);
void trouble_findings(const struct hub *hub, struct findings *out);

/* Takes the time of slurmctld's latest start, before the view that came with it. */
void trouble_notice_restart(struct hub *hub, int64_t started);

/* Takes over a reply, and returns it, or a refusal if it may rest on a damaged database. */
json_object *trouble_overrule(const struct request *request, int *status, json_object *reply);

/* backup.c */
int backup_make(struct service *service, const char *file);
int backup_restore(struct service *service, const char *file);

/* slurm.c */
void slurm_close(struct hub *hub);

/* Runs rollcall-slurm for at most `limit`. The hub is `done`'s context. NULL if there is no memory.
 */
struct worker *slurm_run(struct hub *hub, json_object *question, int64_t limit,
                         work_callback *done);

/* Calls `done` later, once, with the reply or with why there is none. */
void slurm_ask(struct hub *hub, json_object *question,
               void (*done)(struct hub *hub, json_object *reply, const char *error));

/* Shows lines in the job's salloc. False if too many are on their way. */
bool slurm_notify(struct hub *hub, int64_t job, const char *lines);

/* drainer.c */
void drainer_open(struct hub *hub);
void drainer_close(struct hub *hub);

/* Has the request wait for a look at Slurm that began after it arrived. False once there is one, or
 * it has waited enough. On a large cluster only actions wait: a question gets the latest poll. */
bool drainer_refresh(struct request *request);

/* Stores the action and sets it going. Returns its id in the history, or a negative errno. */
int64_t drainer_take(struct hub *hub, const struct action *action, const char *actor);

/* What is wrong with the cluster as a whole, and with the hub. */
void drainer_findings(const struct hub *hub, struct findings *out);

/* notifier.c. Call the first at the start and after a change of the config. */
void notifier_schedule(struct hub *hub);
void notifier_findings(const struct hub *hub, struct findings *out);
void notifier_close(struct hub *hub);

extern const char *const channel_names[CHANNEL_COUNT];

/* delivery.c. Each prints DELIVERY_DONE or why not, after DELIVERY_REFUSED if it never will be. */
#define DELIVERY_DONE "delivered"
#define DELIVERY_REFUSED "refused: "

void deliver_to_webhook(const char *address, json_object *message);
void deliver_to_command(const char *command, json_object *message);

/* metrics.c */
void metrics_count_told(struct hub *hub, const char *code);
void metrics_close(struct hub *hub);

/* suspects.c. The first begins a search, unless one is under way. */
void suspects_search(struct hub *hub);
void suspects_close(struct hub *hub);

/* prober.c. Call the first at the start and after a change of the config. */
void prober_schedule(struct hub *hub);
void prober_notice_suspects(struct hub *hub);
void prober_close(struct hub *hub);

/* status.c: hides what a finding says of another user's processes or files. */
void findings_redact(struct findings *findings, const struct hub *hub, uid_t reader);
const char *status_health(const struct node *node, bool odd);

/* Sets "findings" and "drain". `alone` repeats for a node what is already said of its module. */
void status_findings(const struct request *request, const struct indexes *nodes,
                     const struct peer *peers, bool alone, json_object *reply);

/* history.c: a reply with the last `most` actions up to the id `latest`. `nodes` is NULL for all.
 */
json_object *history_reply(struct request *request, int64_t latest, const struct indexes *nodes,
                           int64_t most);
