/* A node's requests to the hub, on an event loop. Each fetches the hub's key if that is unknown,
 * gets a credential if there is no token, and is then sent. None of these steps blocks. */
#pragma once

#include "client/call.h"
#include "lib/credential_queue.h"

/* libcurl on the event loop. */
struct hub_transport {
    struct event_base *base;
    CURLM *multi;
    struct event *timer;
};

/* What one node knows of the hub. Its requests share it. Set `transport` and `config`. */
struct hub_client {
    struct hub_transport *transport;
    const struct config *config;
    struct pin pin;
    bool by_slurm; /* the key was proved by auth/slurm, so credentials are of that kind */
    char *token;
    int64_t token_expires; /* on the steady clock */
    bool unreached;        /* the latest request did not get to the hub */
};

/* One request at a time. Set `client`, `done` and `context`, and zero the rest. */
struct hub_request {
    struct hub_client *client;
    void (*done)(struct hub_request *request, int error); /* `error` is as from call_finish() */
    void *context;

    struct call call; /* holds the outcome */
    bool busy;        /* from hub_request_post() until `done` */

    struct call_request message;
    char *body;
    struct pin pin; /* the hub's key that this request was sent to */
    struct credential_job *credential_job;
    bool fetching_key, used_token, by_slurm;
};

/* Starts libcurl. The transport must not move afterwards. */
int hub_transport_open(struct hub_transport *transport, struct event_base *base);

/* Call it after freeing the requests. */
void hub_transport_close(struct hub_transport *transport);

/* Copies the body; `target` must outlive the request. If it cannot start, `done` runs at once. */
void hub_request_post(struct hub_request *request, const char *target, const char *body,
                      int64_t timeout);

/* Abandons the request if it is under way, without calling `done`. */
void hub_request_free(struct hub_request *request);
