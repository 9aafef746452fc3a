/* Prepares requests to the hub for libcurl, and interprets their results. */
#include "client/call.h"

/* What to send. */
struct call_request {
    const char *target; /* the path and the query */
    const char *body;   /* NULL for a GET */
    int64_t timeout;
};

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct call *call = context;
    buf_add(&call->received, bytes, size * count);
    return call->received.length > MAX_REPLY_BYTES ? 0 : size * count;
}

static void call_reset(struct call *call)
{
    curl_slist_free_all(call->headers);
    call->headers = NULL;
    buf_free(&call->received);
    buf_free(&call->error);
    json_drop(&call->reply);
    call->status = 0;
}

static void add_header(struct call *call, const char *header)
{
    call->headers = xalloc(curl_slist_append(call->headers, header));
}

/* Sets the options that both kinds of request have. */
static void prepare_transfer(struct call *call, const char *url, int64_t timeout)
{
    if (!call->curl)
        call->curl = xalloc(curl_easy_init());
    CURL *curl = call->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* a user's http_proxy is for the outside world */
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)min64(timeout, HUB_DEADLINE));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
}

static int finish_transfer(struct call *call, const struct config *config, CURLcode result)
{
    if (result == CURLE_OK) {
        curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &call->status);
        call->reply = json_parse(buf_text(&call->received), call->received.length);
        return 0;
    }
    if (result == CURLE_SSL_PINNEDPUBKEYNOTMATCH)
        buf_printf(&call->error, "the server at %s does not have the key that was vouched for",
                   config->hub);
    else if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        buf_printf(&call->error,
                   "the certificate of the hub at %s cannot be verified: %s; it must name that "
                   "host, and tls_ca its issuer",
                   config->hub, curl_easy_strerror(result));
    else
        buf_printf(&call->error, "the hub at %s does not answer: %s", config->hub,
                   curl_easy_strerror(result));
    return -EHOSTUNREACH;
}

/* The key is public and signed, so plain HTTP is safe, and saves the hub a handshake. */
static void call_prepare_key(struct call *call, const struct config *config,
                             const struct credential_result *hello)
{
    call_reset(call);
    auto_free char *hub = config_hub_url(config);
    auto_free char *url = text_format("http%s/v1/key", strchr(hub, ':'));
    add_header(call, "Connection: close");
    prepare_transfer(call, url, HUB_DEADLINE);
    key_proof_start(&call->proof, hello);
    if (hello->error)
        return;
    auto_free char *header =
        text_format(AUTH_REQUEST_HEADER ": " AUTH_SLURM_SCHEME "%s", hello->text);
    add_header(call, header);
}

static int call_finish_key(struct call *call, const struct config *config, CURLcode result)
{
    int error = finish_transfer(call, config, result);
    if (error || call->status == 200)
        return error;
    key_proof_explain_refusal(&call->proof, config, call->status, json_text(call->reply, "error"),
                              &call->error);
    return -EPERM;
}

static char *call_claim(const struct call_request *request, const struct pin *pin)
{
    const char *body = request->body;
    return auth_request_claim(body ? "POST" : "GET", request->target, body, body ? strlen(body) : 0,
                              pin);
}

/* libcurl checks the pin before it sends anything. A site's certificate must be valid as well. */
static bool require_key(CURL *curl, const struct config *config, const struct pin *pin)
{
    auto_free char *pinned = text_format("sha256//%s", pin->text);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (!config->tls_cert) {
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if (!config->tls_cert || config->tls_ca) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, config->tls_cert ? config->tls_ca : NULL);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, pinned) == CURLE_OK;
}

static int call_prepare(struct call *call, const struct config *config,
                        const struct call_request *request, const struct pin *pin,
                        const char *scheme, const char *credential)
{
    call_reset(call);
    auto_free char *hub = config_hub_url(config);
    auto_free char *url = text_format("%s%s", hub, request->target);
    auto_free char *header = text_format(AUTH_REQUEST_HEADER ": %s%s", scheme, credential);
    add_header(call, header);
    add_header(call, "Expect:");
    add_header(call, "Content-Type: application/json");
    prepare_transfer(call, url, request->timeout);
    if (!require_key(call->curl, config, pin) ||
        (request->body &&
         curl_easy_setopt(call->curl, CURLOPT_COPYPOSTFIELDS, request->body) != CURLE_OK)) {
        buf_puts(&call->error, "libcurl cannot pin the hub's key, or cannot take the request");
        return -ENOTSUP;
    }
    return 0;
}

static int call_finish(struct call *call, const struct config *config, CURLcode result)
{
    int error = finish_transfer(call, config, result);
    if (error || (call->status == 200 && call->reply))
        return error;
    const char *refusal = json_text(call->reply, "error");
    buf_puts(&call->error, text_or(refusal, "the hub's reply is not valid"));
    return refusal ? -EREMOTEIO : -EPROTO;
}

static int fetch_key(struct call *call, const struct config *config, struct pin *pin,
                     bool *by_slurm)
{
    struct credential_result hello = credential_call(NULL, SLURM_ENCODE, AUTH_HELLO_CLAIM);
    call_prepare_key(call, config, &hello);
    free(hello.text);
    int error = call_finish_key(call, config, curl_easy_perform(call->curl));
    *by_slurm = !error && key_proof_accept_slurm(&call->proof, &call->received, pin);
    if (error || *by_slurm)
        return error;
    struct credential_result decoded =
        credential_call(config->munge_socket, MUNGE_DECODE, buf_text(&call->received));
    error = key_proof_accept_munge(&call->proof, config, &decoded, pin, &call->error);
    free(decoded.text);
    return error;
}

int call_run(struct call *call, const struct config *config, const char *target, const char *body,
             int64_t timeout)
{
    struct call_request request = {target, body, timeout};
    struct pin pin = {0};
    bool by_slurm;
    int error = fetch_key(call, config, &pin, &by_slurm);
    if (error)
        return error;
    auto_free char *claim = call_claim(&request, &pin);
    struct credential_result credential =
        credential_call(config->munge_socket, by_slurm ? SLURM_ENCODE : MUNGE_ENCODE, claim);
    if (credential.error) {
        buf_puts(&call->error, credential.why);
        return -EAGAIN;
    }
    error = call_prepare(call, config, &request, &pin,
                         by_slurm ? AUTH_SLURM_SCHEME : AUTH_MUNGE_SCHEME, credential.text);
    free(credential.text);
    return error ? error : call_finish(call, config, curl_easy_perform(call->curl));
}

void call_free(struct call *call)
{
    curl_easy_cleanup(call->curl);
    call->curl = NULL;
    call_reset(call);
}

void call_query(struct buf *target, const char *name, const char *value)
{
    if (!value)
        return;
    char *escaped = xalloc(curl_easy_escape(NULL, value, 0));
    buf_printf(target, "%c%s=%s", strchr(buf_text(target), '?') ? '&' : '?', name, escaped);
    curl_free(escaped);
}
