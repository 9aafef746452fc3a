/* One signed request to the hub, with libcurl. The command runs a call to its end; the daemon adds
 * `curl` to its own loop, and then finishes the call. */
#pragma once

#include <curl/curl.h>

#include "api/json.h"
#include "api/session.h"
#include "config/config.h"

/* Start it as {0}. It can be used again, and then keeps its connection. */
struct call {
    struct session *session; /* a daemon's, which its calls share; NULL for munge alone */

    CURL *curl;
    struct session sealed_in; /* as it was for this request; `expires` is 0 if munge signed it */
    struct curl_slist *headers;
    char *credential, *signature;
    struct buf received;

    /* The outcome. */
    long status;
    json_object *reply;
    struct buf error;
};

/* A GET without a body, otherwise a POST. `target` is the path and the query. */
int call_prepare(struct call *call, const struct config *config, const char *target,
                 const char *body, int64_t timeout);

/* 0 for a 200 that the hub's user signed. -EREMOTEIO for a refusal, with its `status`. Anything
 * else means that the hub was not heard. `error` says why. */
int call_finish(struct call *call, const struct config *config, CURLcode result);

int call_run(struct call *call, const struct config *config, const char *target, const char *body,
             int64_t timeout);
void call_free(struct call *call);

/* Appends "?name=value" or "&name=value", escaped. A NULL value is left out. */
void call_query(struct buf *target, const char *name, const char *value);
