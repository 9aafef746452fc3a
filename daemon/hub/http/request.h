/* A request, as a route's handler sees it. A handler either answers or waits; after a wait it is
 * called again from the top. */
#pragma once

#include <microhttpd.h>
#include <sys/queue.h>

#include "hub/http/rate_limit.h"
#include "lib/credential_queue.h"
#include "proto/json.h"

/* What a request can wait for. */
enum topic { TOPIC_OWN, TOPIC_CREDENTIAL, TOPIC_STORE, TOPIC_SLURM, TOPIC_JOBS, TOPIC_COUNT };

/* A request and its reply. The server owns it. */
struct request {
    const struct route *route;
    uid_t uid;                 /* -1 on a route for anyone */
    bool via_web_token;        /* it comes from the web page */
    char *target;              /* the path and query, as they were sent */
    const char *authorization; /* that header, or NULL */
    json_object *body;
    int64_t arrived; /* on the steady clock */

    /* The handler's own, from one call to the next. They start as zero. */
    int64_t asked, mark;
    void *context;
    void (*free_context)(void *context); /* called when the request ends, if set */
    struct request **long_poll; /* cleared when the request resumes; keeps the connection open */

    /* Private to http/. */
    LIST_ENTRY(request) link;          /* while it waits */
    struct MHD_Connection *connection; /* NULL on a node's link */
    struct MHD_Response *response;
    struct link *via_link;
    LIST_ENTRY(request) of_link;
    void (*resumed)(struct request *request); /* on a link: called when it no longer waits */
    struct buf reply;                         /* on a link */
    uint16_t frame_id;
    int status;
    char *claim;                           /* the payload of its credential, once that is decoded */
    struct credential_job *credential_job; /* while it waits for one */
    credential_callback *credential_done;
    char *why_not_slurm; /* why the credential that came with a request for the key was refused */
    bool encrypted, via_node_token;
    struct buf upload;
    struct event *timer;
    bool admitted, suspended, has_waited;
    int64_t wake_after; /* the earliest that a topic may wake it again */
    struct quota_use quota;
};

/* A row of the route table. A name in braces at the end of the path matches any text. */
struct route { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order of its rows */
    const char *method, *path;
    enum { FOR_ANYONE, FOR_USERS, FOR_ADMINS, FOR_NODES } access;
    void (*serve)(struct request *request);
    bool reads_store;  /* it is refused while the database is corrupt */
    bool allows_plain; /* it holds nothing private, and is also served without TLS */
    bool unlimited;    /* it is exempt from the rate limit */
    bool polled;       /* clients call it repeatedly, so cached facts will do */
};

/* The value of a query argument, or NULL. */
const char *request_argument(const struct request *request, const char *name);

/* The value of a header, or NULL. */
const char *request_header(const struct request *request, const char *name);

/* Answers with JSON, and takes ownership of it. */
void request_answer(struct request *request, json_object *reply);

/* Answers with a copy of these bytes. */
void request_send(struct request *request, const char *type, const void *bytes, size_t length);

/* Answers with an error status and message. */
PRINTF(3) void request_refuse(struct request *request, int status, const char *format, ...);

/* Waits for the topic, until `limit` after the request arrived. False if that has passed. */
bool request_wait(struct request *request, enum topic topic, int64_t limit);

/* Schedules the handler of a request that waits. Does nothing to any other. */
void request_wake(struct request *request);

/* Wakes all that wait for the topic. */
void requests_wake(enum topic topic);

/* The first request that waits for the topic, or NULL. LIST_NEXT(request, link) gives the rest. */
struct request *requests_waiting(enum topic topic);

/* Suspends the request while a credential is made or checked. `done` gets the request as its
 * context, and must answer it or call request_resume(). */
void request_run_credential_task(struct request *request, enum credential_task task,
                                 const char *text, credential_callback *done);

/* Lets a suspended request go on. Does nothing to any other. */
void request_resume(struct request *request);
