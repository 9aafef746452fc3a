/* A node's requests to the hub. They share one link, which is opened when one of them needs it.
 *
 * A request that times out leaves the link open, since a hub that is only slow must not get the
 * extra load of handshakes. Two heartbeats that time out, with no reply to anything in between,
 * close it. A request with `late` stays open past its timeout, so that such a hub does not get its
 * body twice either. */
#pragma once

#include <sys/queue.h>

#include "node/hub_client/hub_connection.h"
#include "proto/json.h"

/* One node's side. Set `on_connected` and `context`, and zero the rest. */
struct hub_client {
    void (*on_connected)(void *context); /* the hub is back, so a retry need not wait */
    void *context;

    /* The rest is private. */
    struct event_base *base;
    const struct config *config;
    struct hub_connection *connection;
    LIST_HEAD(, hub_request) busy;
    uint16_t last_id;
    bool heartbeat_missed; /* since the latest reply */
};

/* One request at a time. Set `client`, `done`, `context` and perhaps `late`, and zero the rest. */
struct hub_request {
    struct hub_client *client;
    /* `error` is 0 for status 200, and -EREMOTEIO for the hub's refusal. Anything else means that
     * the hub did not answer. */
    void (*done)(struct hub_request *request, int error);
    void *context;
    /* Runs in place of `done` each time that the timeout passes after the request was sent, for up
     * to five minutes. */
    void (*late)(const char *why);
    bool busy; /* from hub_request_post() until `done` */

    /* The outcome, while `done` runs. */
    int status;
    json_object *reply;
    const char *why; /* of an error */

    /* The rest is private. */
    LIST_ENTRY(hub_request) link;
    enum link_request kind;
    uint16_t id;
    char *unsent;
    int64_t timeout, waited;
    struct event *deadline;
};

/* The client must not move afterwards, and `config` must outlive it. */
void hub_client_open(struct hub_client *client, struct event_base *base,
                     const struct config *config);

/* Call it after freeing the requests. */
void hub_client_close(struct hub_client *client);

/* Copies the body. If that is too large, `done` runs at once, with status 413. */
void hub_request_post(struct hub_request *request, enum link_request kind, const char *body,
                      int64_t timeout);

/* Abandons the request if it is under way, without calling `done`. */
void hub_request_free(struct hub_request *request);
