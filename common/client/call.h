/* A command's request to the hub, with libcurl. It first fetches the hub's key (key_proof.h), and
 * everything else goes over TLS to that key alone. */
#pragma once

#include <curl/curl.h>

#include "client/key_proof.h"
#include "proto/json.h"

/* Start it as {0}. It can be used again, and then keeps its connection. */
struct call {
    CURL *curl;
    struct curl_slist *headers;
    struct buf received;
    struct key_proof proof;

    /* The outcome. */
    long status;
    json_object *reply;
    struct buf error;
};

/* Sends a GET, or a POST if there is a body. 0 for a 200. -EREMOTEIO for the hub's refusal, with
 * its `status`. Anything else means that the hub did not answer. `error` says why. */
int call_run(struct call *call, const struct config *config, const char *target, const char *body,
             int64_t timeout);

/* Closes the connection and frees the outcome. */
void call_free(struct call *call);

/* Appends "?name=value" or "&name=value", escaped. A NULL value is left out. */
void call_query(struct buf *target, const char *name, const char *value);
