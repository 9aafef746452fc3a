/* One request to the hub, with libcurl.
 *
 * A client first fetches the hub's key, and offers an auth/slurm credential if it can make one. If
 * the hub accepts that, both use auth/slurm; otherwise the key comes in a munge credential.
 * Everything else goes over TLS to that key alone. Commands use call_run(); hub_request.h takes the
 * same steps on an event loop.
 */
#pragma once

#include <curl/curl.h>

#include "client/auth.h"
#include "client/credential.h"
#include "config/config.h"
#include "proto/json.h"

/* Start it as {0}. It can be used again, and then keeps its connection. */
struct call {
    bool from_daemon; /* the hub gives other callers priority */

    CURL *curl;
    struct curl_slist *headers;
    struct buf received;

    /* While the key is fetched: the offered credential's secret, or why auth/slurm is not used. */
    bool offered_slurm;
    unsigned char secret[AUTH_KEY_BYTES];
    char why_not_slurm[256];

    /* The outcome. */
    long status;
    json_object *reply;
    char *token; /* from AUTH_TOKEN_HEADER, or NULL */
    struct buf error;
};

/* Forgets the last request and its outcome. */
void call_reset(struct call *call);

/* Sets up `curl` to fetch the hub's key. `hello` is the result of SLURM_ENCODE for
 * AUTH_HELLO_CLAIM, and may be an error. */
void call_prepare_key(struct call *call, const struct config *config,
                      const struct credential_result *hello);

/* Takes libcurl's result for that. */
int call_finish_key(struct call *call, const struct config *config, CURLcode result);

/* Sets `pin` if the hub has proved its key by auth/slurm. If not, `received` holds the munge
 * credential to decode. */
bool call_accept_slurm_key(struct call *call, struct pin *pin);

/* Sets `pin` if the decoded credential names a key, and root or hub_user made it. */
int call_accept_key(struct call *call, const struct config *config,
                    const struct credential_result *decoded, struct pin *pin);

/* What to send. */
struct call_request {
    const char *target; /* the path and the query */
    const char *body;   /* NULL for a GET */
    int64_t timeout;
};

/* The payload of the request's credential. The caller frees it. */
char *call_claim(const struct call_request *request, const struct pin *pin);

/* Sets up `curl` to send the request to the hub that has this key. */
int call_prepare(struct call *call, const struct config *config, const struct call_request *request,
                 const struct pin *pin, const char *scheme, const char *credential);

/* Takes libcurl's result for that. 0 for a 200. -EREMOTEIO for the hub's refusal, with its
 * `status`. Anything else means that the hub did not answer. `error` says why. */
int call_finish(struct call *call, const struct config *config, CURLcode result);

/* Takes all the steps, and returns as call_finish() does. */
int call_run(struct call *call, const struct config *config, const char *target, const char *body,
             int64_t timeout);

/* Closes the connection and frees the outcome. */
void call_free(struct call *call);

/* Appends "?name=value" or "&name=value", escaped. A NULL value is left out. */
void call_query(struct buf *target, const char *name, const char *value);
