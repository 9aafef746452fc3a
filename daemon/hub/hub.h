/* rollcall-hub: one event loop; only a call to munged takes a thread. It never calls Slurm itself.
 *
 *   http      requests and their answers
 *   access    who sent a request, whether they may, and the answer's signature
 *   doorman   bounds the connections, and each user's share of the hub
 *   routes    the table of routes; intake, status, why, untold and admin serve them
 *   roster    the nodes: Slurm's view of each, what it last said, and its orders
 *   slurm     one conversation at a time with slurmctld, through a child
 *   topology  the chassis and switches above the modules
 *   drainer   runs the policy, and stores each action before it is taken
 *   notifier  tells admins of the actions; delivery makes each attempt
 *   trouble   a damaged or full database, a clock that steps, a slurmctld that forgets
 *   backup    copies of the database, and restoring one
 *   jobs      steps and their parts, in the store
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

#include "../worker.h"
#include "api/session.h"
#include "hang/world.h"
#include "health/peers.h"
#include "health/series.h"
#include "job/name.h"
#include "job/verdict.h"
#include "policy/policy.h"
#include "store.h"

/* What a request can wait for. */
enum topic { TOPIC_OWN, TOPIC_STORE, TOPIC_SLURM, TOPIC_JOBS };

/* A handler either answers or waits. After a wait it is called again from the top. */
struct request {
    LIST_ENTRY(request) link; /* while it waits for a topic */
    struct hub *hub;
    const struct route *route;
    uid_t uid;    /* -1 on a route for anyone */
    bool by_pass; /* it comes from the web page */
    json_object *body;
    int64_t arrived; /* on the steady clock */
    int waits;       /* so far */
    struct canvass *canvass;
    int64_t asked; /* names what it has asked of the nodes */
    int64_t mark;  /* the handler's, from one call to the next */

    struct contact *contact; /* of the node whose heartbeat it is, once that is taken */

    /* http.c's, access.c's and doorman.c's own. */
    struct MHD_Connection *connection;
    struct MHD_Response *response;
    int status;
    char *target, *credential, *claim;
    struct session session; /* `expires` is 0 unless it was sealed in one */
    struct buf upload;
    struct event *timer;
    bool opened, suspended;
    int64_t rested;      /* when others' news may wake it again */
    struct share *share; /* NULL for an admin's */
    int64_t bytes;       /* that it counts for in there */
};

struct route { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order of its rows */
    const char *method, *path;
    enum { FOR_ANYONE, FOR_USERS, FOR_ADMINS, FOR_NODES } access;
    void (*serve)(struct request *request);
    bool reads_store; /* so its answer is worth nothing once that is damaged */
};

/* What others ask of a node's latest health event. The whole of that is in the store. */
struct profile {
    char *boot_id, *shape, *cpu_model, *cpu_flags;
    char *versions[TRAIT_COUNT];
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
    char *no_slurm;           /* why the latest look failed */
    struct findings failures; /* what Slurm last refused */
    struct names logged;
};

struct canvass {
    bool over;
    json_object *answers; /* a list; each has its "node" */
    struct names silent;  /* once it is over: those that did not answer */

    /* canvass.c's own. */
    LIST_ENTRY(canvass) link;
    int64_t id;
    struct names nodes;
    bool *answered;
    struct event *timer;
    void (*done)(void *context);
    void *context;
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

struct doorman {
    TAILQ_HEAD(, visitor) resting; /* between requests, the longest first */
    int64_t open, most, arrivals;
    LIST_HEAD(, share) shares;
};

struct retention {
    struct event *timer;
    int64_t streams_due;
};

struct shelf {
    struct event *timer;
    LIST_HEAD(, shelved) steps;
};

struct trends {
    struct event *timer;
    struct names names; /* of the readings */
};

struct hub {
    struct service service;
    struct store store;
    struct cluster cluster;
    json_object *view; /* Slurm's, as last seen */
    struct slurm_talk slurm;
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

    struct doorman doorman;
    struct sessions sessions;
    unsigned char pass_key[AUTH_KEY_BYTES];
    struct MHD_Daemon *server;
    struct event *server_ready, *server_timer, *bunch_timer;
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

/* http.c */
int http_open(struct hub *hub);
void http_close(struct hub *hub);

/* The answers to requests that have waited go out in bunches, further apart the larger the cluster
 * is: each time, libmicrohttpd looks through all that still wait. */
int64_t http_until_bunch(const struct hub *hub);
void http_send_bunch(struct hub *hub);
const char *request_argument(const struct request *request, const char *name);
int64_t request_age(const struct request *request); /* since the kernel received it */
const char *request_header(const struct request *request, const char *name);

/* Takes over the reply. */
void request_answer(struct request *request, json_object *reply);
void request_send(struct request *request, const char *type, const void *bytes, size_t length);
PRINTF(3) void request_refuse(struct request *request, int status, const char *format, ...);

/* Waits for news of the topic, until `limit` after the request arrived. False if that has passed.
 */
bool request_wait(struct request *request, enum topic topic, int64_t limit);
void request_wake(struct request *request);
void requests_wake(struct hub *hub, enum topic topic);

/* access.c */
int access_open(struct hub *hub);
bool is_admin(const struct hub *hub, uid_t uid);

/* These refuse the request, or leave it as it is. The first is for its head, the second for all of
 * it. */
void access_admit(struct request *request, const char *method, const char *path);
void access_confirm(struct request *request, const char *method);

/* Whether Slurm's PrivateData hides "jobs", "nodes" or "events" from the caller. The second also
 * refuses the request then. */
bool access_hides(const struct request *request, const char *subject);
bool access_withholds(struct request *request, const char *subject);

/* NULL for a caller who has shown no credential. The caller frees it. */
char *access_sign(struct request *request, int status, const char *body, size_t length);

/* Lets its bearer read what this user may, for a while. The caller frees it. */
char *pass_issue(const struct hub *hub, uid_t uid, int64_t lifetime);

/* doorman.c. A visitor is a connection; NULL if there is no memory. */
struct visitor *visitor_arrive(struct hub *hub, int fd);
void visitor_rest(struct hub *hub, struct visitor *visitor, bool resting);
bool doorman_is_busy(const struct hub *hub);
void visitor_leave(struct hub *hub, struct visitor *visitor);

/* Refuses the request if its user has had their share. The second counts CPU time and bytes. */
void share_enter(struct request *request);
void share_charge(struct request *request, int64_t cpu, int64_t bytes);
void share_leave(struct request *request);
void doorman_close(struct hub *hub);

/* retention.c */
void retention_open(struct hub *hub);
void retention_close(struct hub *hub);

/* intake.c */
void intake_open(struct hub *hub);
void intake_close(struct hub *hub);

/* routes.c. NULL if there is none; `path_known` then tells a wrong method from a wrong path. */
const struct route *route_find(const char *method, const char *path, bool *path_known);
void serve_report(struct request *request);
void serve_heartbeat(struct request *request);
void serve_answer(struct request *request);
void serve_status(struct request *request);
void serve_node(struct request *request);
void serve_history(struct request *request);
void serve_suspects(struct request *request);
void serve_doctor(struct request *request);
void serve_metrics(struct request *request);
void serve_page(struct request *request);
void serve_pass(struct request *request);
void serve_caller(struct request *request);
void serve_map(struct request *request);
void serve_readings(struct request *request);
void serve_jobs(struct request *request);
void serve_why(struct request *request);
void serve_binding(struct request *request);
void serve_watch(struct request *request);
void serve_untold(struct request *request);
void serve_stacks(struct request *request);
void serve_hunt(struct request *request);
void serve_drain(struct request *request);
void serve_resume(struct request *request);
void serve_mute(struct request *request);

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
struct surroundings roster_surroundings(struct hub *hub);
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

/* As rollcall status gives it. */
const char *status_health(const struct node *node, bool odd);

/* jobs.c. A step's key is its row in the store. */
void jobs_store_part(struct hub *hub, const struct node *node, json_object *event);
void jobs_load(struct hub *hub, int64_t key, struct parts *parts);
void jobs_verdict(struct hub *hub, int64_t key, const struct parts *parts, struct findings *out);

/* Notes are findings about a step that come from none of its parts. The second replaces those of
 * one subject, which may be NULL; call it inside a transaction. */
void jobs_load_notes(struct hub *hub, int64_t key, struct findings *notes);
void jobs_note(struct hub *hub, int64_t key, const char *subject, const struct findings *findings);

/* The key of the batch step of this step's job, or 0. */
int64_t jobs_batch_of(struct hub *hub, const struct step *step);

/* Drops the findings that the user has heard of, or is not to be told unasked. */
void jobs_keep_untold(struct hub *hub, const struct step *step, struct findings *findings);
bool jobs_was_told(struct hub *hub, const struct step *step, const char *code,
                   enum severity severity);
void jobs_mark_told(struct hub *hub, int64_t key, const struct step *step, const char *code);

/* Sends an order about a step to the node of one of its parts. Takes over the order. */
void jobs_order(struct hub *hub, const struct part *part, const char *type, json_object *order);

/* Asks the step's nodes for the news that they have put off. */
void jobs_flush(struct hub *hub, const struct parts *parts);

/* shelf.c. What the first lends is good until the next part is stored. The second takes over the
 * part if its step is there; the third is for a transaction that failed. */
bool shelf_lend(struct hub *hub, int64_t key, struct parts *parts);
void shelf_put(struct hub *hub, int64_t key, struct part *part);
void shelf_clear(struct hub *hub);

/* Takes over a step's parts, and lends them back, if there are enough to be worth it. */
void shelf_offer(struct hub *hub, int64_t key, struct parts *parts);
void shelf_open(struct hub *hub);
void shelf_close(struct hub *hub);

/* outcomes.c. Call the second inside a transaction, and the third outside one. */
void outcomes_open(struct hub *hub);
void outcomes_notice_end(struct hub *hub, int64_t key);
void outcomes_catch_up(struct hub *hub);
void outcomes_close(struct hub *hub);

/* suspects.c. The first begins a search, unless one is under way. */
void suspects_search(struct hub *hub);
void suspects_close(struct hub *hub);

/* prober.c. Call the first at the start and after a change of the config. */
void prober_schedule(struct hub *hub);
void prober_notice_suspects(struct hub *hub);
void prober_close(struct hub *hub);

/* inquiry.c. Start it as {0}. */
struct inquiry {
    struct job_name name;
    int64_t uid, total;
    size_t count;
    struct inquired {
        int64_t key;
        struct parts parts;
        struct findings findings;
    } steps[MAX_STEPS_SHOWN];
};

/* Names the job, or the caller's last for NULL, if the caller may see it. Otherwise it has refused
 * the request. `uid` is -1 for a job that is not known. */
bool inquiry_begin(struct request *request, const char *job, struct inquiry *inquiry);

/* Also loads its steps. False if it has refused the request, or made it wait. */
bool inquiry_open(struct request *request, const char *job, struct inquiry *inquiry);
void inquiry_load(struct hub *hub, struct inquiry *inquiry);

/* Fills each step's findings. */
void inquiry_judge(struct hub *hub, struct inquiry *inquiry);

/* Appends the steps' findings, each once and with the name of its step. */
void inquiry_collect(const struct inquiry *inquiry, struct findings *out);
void inquiry_free(struct inquiry *inquiry);

/* Has the request wait for parts that are on their way. `over` if the steps are known to have
 * ended. */
bool inquiry_wait(struct request *request, const struct inquiry *inquiry, bool over);

/* An order of this type about the steps that still run, and their nodes. It has `steps`, a list of
 * job, restart and step. The caller drops it. */
json_object *inquiry_order(const struct inquiry *inquiry, const char *type, struct names *nodes);

/* canvass.c. Sends `order` to each of the nodes, which must differ. Calls `done` later, once all
 * have answered, or after `limit` and a little more for each node. NULL if there is no memory. */
struct canvass *canvass_begin(struct hub *hub, const struct names *nodes, json_object *order,
                              int64_t limit, void (*done)(void *context), void *context);
void canvass_free(struct canvass *canvass);

/* True once request->canvass has the answers of the nodes that still run the inquiry's steps.
 * Otherwise it has made the request wait, or refused it. */
bool request_canvass(struct request *request, const struct inquiry *inquiry, const char *type,
                     int64_t limit);
bool request_canvass_node(struct request *request, const struct node *node, const char *type,
                          int64_t limit);

/* watch.c: the worlds in the answers to a "snapshot" order. */
#define SNAPSHOT_WAIT (2 * SECOND)

struct worlds {
    struct named_world {
        const char *name;  /* the canvass's */
        int64_t job, step; /* of mpirun's two steps, the numbered one */
        struct world world;
    } * at;
    size_t count;
};

void worlds_read(struct worlds *worlds, const struct canvass *canvass);
void worlds_free(struct worlds *worlds);

/* vigil.c. The first is for a node's word that ranks are held, the second for a step's end. */
void vigil_begin(struct hub *hub, int64_t job);
void vigil_notice_end(struct hub *hub, int64_t job);

/* Has the request wait for a judgement of a running job. False once there is one. */
bool vigil_refresh(struct request *request, const struct inquiry *inquiry);
void vigil_close(struct hub *hub);

/* teller.c. The first prints lines at once, on a node that is not among `silent`. */
void teller_say(struct hub *hub, const struct parts *parts, const struct names *silent,
                const struct buf *lines);
void teller_notice(struct hub *hub, int64_t key, bool troubled);
void teller_close(struct hub *hub);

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
