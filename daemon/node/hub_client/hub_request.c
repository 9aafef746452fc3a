#include "node/hub_client/hub_request.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "node/hub_client/hub_address.h"

static void finish(struct hub_request *request, int error)
{
    request->busy = false;
    request->client->unreached = error && error != -EREMOTEIO;
    text_replace(&request->body, NULL);
    request->done(request, error);
}

static void fail(struct hub_request *request, int error, const char *why)
{
    buf_puts(&request->call.error, why);
    finish(request, error);
}

/* Takes the result of preparing the call. */
static void start_transfer(struct hub_request *request, int error)
{
    const struct hub_client *client = request->client;
    CURL *curl = request->call.curl;
    if (!error)
        error = hub_address_apply(&request->call, client->config, client->unreached);
    if (error)
        finish(request, error);
    else if (curl_easy_setopt(curl, CURLOPT_PRIVATE, request) != CURLE_OK ||
             curl_multi_add_handle(client->transport->multi, curl) != CURLM_OK)
        fail(request, -EIO, "libcurl cannot start the request");
}

static void run_credential_task(struct hub_request *request, enum credential_task task,
                                const char *text, credential_callback *done)
{
    const struct hub_client *client = request->client;
    request->credential_job = credential_submit(
        client->transport->base, client->config->munge_socket, task, text, done, request);
}

static void send_with(struct hub_request *request, const char *scheme, const char *credential)
{
    start_transfer(request, call_prepare(&request->call, request->client->config, &request->message,
                                         &request->pin, scheme, credential));
}

/* The next request fetches the key again, which also chooses between auth/slurm and munge anew. */
static void forget_key(struct hub_request *request)
{
    if (text_equal(request->client->pin.text, request->pin.text))
        request->client->pin = (struct pin){0};
}

static void on_credential(struct credential_result *result, void *context)
{
    struct hub_request *request = context;
    request->credential_job = NULL;
    if (result->error) {
        forget_key(request);
        fail(request, -EAGAIN, result->why);
    } else {
        send_with(request, request->by_slurm ? AUTH_SLURM_SCHEME : AUTH_MUNGE_SCHEME, result->text);
    }
}

static void authenticate_and_send(struct hub_request *request)
{
    const struct hub_client *client = request->client;
    request->pin = client->pin;
    request->by_slurm = client->by_slurm;
    request->used_token = client->token && client->token_expires > clock_steady();
    if (request->used_token) {
        send_with(request, AUTH_TOKEN_SCHEME, client->token);
        return;
    }
    auto_free char *claim = call_claim(&request->message, &request->pin);
    run_credential_task(request, request->by_slurm ? SLURM_ENCODE : MUNGE_ENCODE, claim,
                        on_credential);
}

static void on_key_decoded(struct credential_result *result, void *context)
{
    struct hub_request *request = context;
    struct hub_client *client = request->client;
    request->credential_job = NULL;
    int error = call_accept_key(&request->call, client->config, result, &client->pin);
    if (error) {
        finish(request, error);
        return;
    }
    client->by_slurm = false;
    authenticate_and_send(request);
}

static void on_key_fetched(struct hub_request *request, CURLcode result)
{
    int error = call_finish_key(&request->call, request->client->config, result);
    request->fetching_key = false;
    if (error) {
        finish(request, error);
    } else if (call_accept_slurm_key(&request->call, &request->client->pin)) {
        request->client->by_slurm = true;
        authenticate_and_send(request);
    } else {
        run_credential_task(request, MUNGE_DECODE, buf_text(&request->call.received),
                            on_key_decoded);
    }
}

static void on_hello(struct credential_result *result, void *context)
{
    struct hub_request *request = context;
    request->credential_job = NULL;
    call_prepare_key(&request->call, request->client->config, result);
    start_transfer(request, 0);
}

/* Renewal is spread out, or nodes that came back together would all renew together. */
static void keep_token(struct hub_client *client, const char *token, const char *salt)
{
    uint64_t spread = text_hash(text_hash(0, token, strlen(token)), salt, strlen(salt));
    text_replace(&client->token, token);
    client->token_expires =
        clock_steady() + AUTH_TOKEN_LIFETIME / 2 + (int64_t)(spread % (AUTH_TOKEN_LIFETIME / 4));
}

static void on_reply(struct hub_request *request, CURLcode result)
{
    struct hub_client *client = request->client;
    int error = call_finish(&request->call, client->config, result);
    bool new_key = result == CURLE_SSL_PINNEDPUBKEYNOTMATCH;
    /* A hub that is only slow keeps its tokens, and must not get the extra load of
     * credentials. */
    bool restarted = new_key || result == CURLE_COULDNT_CONNECT ||
                     (request->used_token && request->call.status == 401);
    const char *refusal = buf_text(&request->call.error);
    if (new_key || text_after(refusal, MUNGE_ERROR_PREFIX) ||
        text_after(refusal, SLURM_ERROR_PREFIX))
        forget_key(request);
    if (restarted)
        text_replace(&client->token, NULL);
    if (!error && request->call.token)
        keep_token(client, request->call.token, text_or(request->body, ""));
    finish(request, error);
}

void hub_request_post(struct hub_request *request, const char *target, const char *body,
                      int64_t timeout)
{
    call_reset(&request->call);
    request->call.from_daemon = true;
    request->busy = true;
    text_replace(&request->body, body);
    request->message = (struct call_request){target, request->body, timeout};
    request->fetching_key = !*request->client->pin.text;
    if (request->fetching_key)
        run_credential_task(request, SLURM_ENCODE, AUTH_HELLO_CLAIM, on_hello);
    else
        authenticate_and_send(request);
}

void hub_request_free(struct hub_request *request)
{
    if (request->busy && !request->credential_job)
        curl_multi_remove_handle(request->client->transport->multi, request->call.curl);
    credential_cancel(request->credential_job);
    call_free(&request->call);
    free(request->body);
}

static void on_socket_ready(evutil_socket_t fd, short what, void *context)
{
    struct hub_transport *transport = context;
    int left,
        ready = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    curl_multi_socket_action(transport->multi, what & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : fd, ready,
                             &left);
    for (CURLMsg *done; (done = curl_multi_info_read(transport->multi, &left));) {
        char *owner = NULL;
        CURLcode result = done->data.result;
        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &owner);
        curl_multi_remove_handle(transport->multi, done->easy_handle);
        struct hub_request *request = (void *)owner;
        if (request->fetching_key)
            on_key_fetched(request, result);
        else
            on_reply(request, result);
    }
}

static int on_socket_change(CURL *curl, curl_socket_t fd, int want, void *context, void *old_event)
{
    (void)curl;
    struct hub_transport *transport = context;
    struct event *event = NULL;
    if (old_event)
        event_free(old_event);
    if (want != CURL_POLL_REMOVE) {
        int kinds = (want & CURL_POLL_IN ? EV_READ : 0) | (want & CURL_POLL_OUT ? EV_WRITE : 0);
        event = xalloc(event_new(transport->base, fd, (short)(kinds | EV_PERSIST), on_socket_ready,
                                 transport));
        event_add(event, NULL);
    }
    curl_multi_assign(transport->multi, fd, event);
    return 0;
}

static int on_timer_change(CURLM *multi, long delay, void *context)
{
    (void)multi;
    struct hub_transport *transport = context;
    if (delay < 0)
        event_del(transport->timer);
    else
        event_add(transport->timer, &(struct timeval){delay / SECOND, delay % SECOND * 1000});
    return 0;
}

int hub_transport_open(struct hub_transport *transport, struct event_base *base)
{
    transport->base = base;
    transport->timer = xalloc(evtimer_new(base, on_socket_ready, transport));
    transport->multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    if (!transport->multi)
        return -EIO;
    curl_multi_setopt(transport->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(transport->multi, CURLMOPT_SOCKETDATA, transport);
    curl_multi_setopt(transport->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl_multi_setopt(transport->multi, CURLMOPT_TIMERDATA, transport);
    return 0;
}

void hub_transport_close(struct hub_transport *transport)
{
    curl_multi_cleanup(transport->multi);
    event_free(transport->timer);
}
