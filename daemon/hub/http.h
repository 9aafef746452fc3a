/* The hub's requests: their way in, who may make them, and the handlers of the routes. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "certificate.h"
#include "lib/munged_queue.h"
#include "proto/json.h"

struct hub;

#define IDLE_SECONDS 5 /* for a connection; one that waits for an answer is not idle */

/* What a request can wait for. */
enum topic { TOPIC_OWN, TOPIC_MUNGED, TOPIC_STORE, TOPIC_SLURM, TOPIC_JOBS };

/* A handler either answers or waits. After a wait it is called again from the top. */
struct request {
    LIST_ENTRY(request) link; /* while it waits for a topic */
    struct hub *hub;
    const struct route *route;
    uid_t uid;          /* -1 on a route for anyone */
    bool via_web_token; /* it comes from the web page */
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
    char *target;
    char *claim;               /* the payload of its munge credential, once that is decoded */
    struct munged_job *munged; /* while it waits for one */
    munged_callback *munged_done;
    bool encrypted, by_node_token;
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
    bool reads_store;  /* so its answer is worth nothing once that is damaged */
    bool allows_plain; /* it holds nothing private, and is also served without TLS */
};

/* One instance of libmicrohttpd. */
struct server {
    struct MHD_Daemon *daemon;
    struct event *ready;
    int64_t idle_runs; /* since a request last made progress */
};

struct lobby {
    struct evconnlistener *listener;
    struct event *timer;
    TAILQ_HEAD(line, arrival) silent;
    struct line users, others;
    int64_t count;
};

struct doorman {
    TAILQ_HEAD(, visitor) resting; /* between requests, the longest first */
    int64_t open, most;
    int64_t unheard; /* connections that have not begun a request */
    LIST_HEAD(, share) shares;
};

/* http.c */
int http_open(struct hub *hub);
void http_run(struct hub *hub); /* serves the connections that are ready */
void http_close(struct hub *hub);

/* The answers to requests that have waited go out in bunches, further apart the larger the cluster
 * is: each time, libmicrohttpd looks through all that still wait. */
int64_t http_until_bunch(const struct hub *hub);
void http_send_bunch(struct hub *hub);
const char *request_argument(const struct request *request, const char *name);
int64_t request_age(const struct request *request); /* since the kernel received it */
int64_t socket_age(int fd);                         /* since it last received data */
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

/* Suspends the request while munged works. `done` gets the request as its context, and must answer
 * it or call request_resume(). */
void request_ask_munged(struct request *request, enum munged_task task, const char *text,
                        munged_callback *done);

/* Lets a suspended request go on. Does nothing to any other. */
void request_resume(struct request *request);

/* access.c */
int access_open(struct hub *hub);
bool is_admin(const struct hub *hub, uid_t uid);

/* These refuse the request, or leave it as it is. The first is for its head, the second for all of
 * it. The first may also suspend it, and is called again when it resumes. */
void access_admit(struct request *request, const char *method, const char *path);
void access_confirm(struct request *request, const char *method);

/* Whether Slurm's PrivateData hides "jobs", "nodes" or "events" from the caller. The second also
 * refuses the request then. */
bool access_hides(const struct request *request, const char *subject);
bool access_withholds(struct request *request, const char *subject);

/* A token for a node that has shown a munge credential, or else NULL. The caller frees it. */
char *access_node_token(const struct request *request);

/* GET /v1/key */
void serve_key(struct request *request);

/* Lets its bearer read what this user may, for a while. The caller frees it. */
char *pass_issue(const struct hub *hub, uid_t uid, int64_t lifetime);

/* lobby.c */
int lobby_open(struct hub *hub, uint16_t port);
int64_t lobby_delay(const struct hub *hub); /* of the node that is next */
void lobby_close(struct hub *hub);

/* doorman.c. A visitor is a connection; NULL if there is no memory. */
struct visitor *visitor_arrive(struct hub *hub, int fd);
void visitor_heard(struct hub *hub, struct visitor *visitor); /* it has begun a request */
void visitor_rest(struct hub *hub, struct visitor *visitor, bool resting);
int64_t doorman_room(const struct hub *hub); /* before it ends a connection for each new one */
bool doorman_is_busy(const struct hub *hub);
void visitor_leave(struct hub *hub, struct visitor *visitor);

/* Refuses the request if its user has had their share. The second counts CPU time and bytes. */
void share_enter(struct request *request);
void share_charge(struct request *request, int64_t cpu, int64_t bytes);
void share_leave(struct request *request);
void doorman_close(struct hub *hub);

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
