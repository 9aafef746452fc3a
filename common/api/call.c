#include "api/call.h"

#include <strings.h>

#include "base/clock.h"
#include "base/user.h"

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct call *call = context;
    buf_add(&call->received, bytes, size * count);
    return call->received.failed || call->received.length > MAX_REPLY_BYTES ? 0 : size * count;
}

static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    static const char name[] = AUTH_REPLY_HEADER ": ";
    struct call *call = context;
    size_t length = size * count, skip = sizeof name - 1;
    if (length > skip && !call->signature && strncasecmp(line, name, skip) == 0 &&
        (call->signature = strndup(line + skip, length - skip)))
        call->signature[strcspn(call->signature, "\r\n")] = '\0';
    return length;
}

static void reset(struct call *call)
{
    curl_slist_free_all(call->headers);
    call->headers = NULL;
    text_replace(&call->credential, NULL);
    text_replace(&call->signature, NULL);
    buf_free(&call->received);
    buf_free(&call->error);
    json_drop(&call->reply);
    call->status = 0;
}

static bool add_header(struct call *call, const char *header)
{
    struct curl_slist *headers = header ? curl_slist_append(call->headers, header) : NULL;
    if (headers)
        call->headers = headers;
    return headers;
}

int call_prepare(struct call *call, const struct config *config, const char *target,
                 const char *body, int64_t timeout)
{
    reset(call);
    auto_free char *claim =
        auth_request_claim(body ? "POST" : "GET", target, body, body ? strlen(body) : 0);
    bool sealed = call->session && call->session->expires > clock_steady();
    call->sealed_in = sealed ? *call->session : (struct session){0};
    call->credential = sealed ? session_sign(call->session, claim)
                              : auth_sign(config->munge_socket, claim, &call->error);
    if (!call->credential)
        return -EAGAIN;

    auto_free char *hub = config_hub_url(config);
    auto_free char *url = hub ? text_format("%s%s", hub, target) : NULL;
    auto_free char *header = text_format(AUTH_REQUEST_HEADER ": %s%s",
                                         sealed ? SESSION_SCHEME : AUTH_SCHEME, call->credential);
    if (!call->curl)
        call->curl = curl_easy_init();
    if (!call->curl || !url || !add_header(call, header) || !add_header(call, "Expect:") ||
        !add_header(call, "Content-Type: application/json") ||
        (call->session && !sealed && !add_header(call, SESSION_WISH_HEADER ": new"))) {
        buf_puts(&call->error, "out of memory");
        return -ENOMEM;
    }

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
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, call);
    if (config->tls_ca) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, config->tls_ca);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (body)
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, body);
    return 0;
}

static bool is_signed(struct call *call, const struct config *config)
{
    auto_buf struct buf why = {0};
    auto_free char *claim = NULL;
    auto_free char *wanted = auth_reply_claim(call->credential, (int)call->status,
                                              call->received.data, call->received.length);
    const char *offer = NULL;
    uid_t uid;
    if (call->sealed_in.expires && auth_seal_fits(call->sealed_in.key, wanted, call->signature))
        return true;
    if (!call->signature)
        buf_printf(&why, "it has status %ld and no signature", call->status);
    else if (auth_open(config->munge_socket, call->signature, &uid, &claim, &why) < 0)
        ;
    else if (!wanted || !(offer = text_after(claim, wanted)) || (*offer && *offer != ' '))
        buf_puts(&why, "its signature is for another message");
    else if (uid != 0 && !user_in_list(config->hub_user, uid))
        buf_printf(&why, "it comes from %s, who is not hub_user", user_name(uid).text);
    else {
        if (call->session)
            session_accept(call->session, offer, clock_steady());
        return true;
    }

    /* The hub signs nothing for a caller that it cannot identify; its words may still help. */
    char words[200];
    text_set(words, json_text(call->reply, "error"));
    buf_printf(&call->error, "the reply from %s is not to be trusted: %s", config->hub,
               buf_text(&why));
    if (*words)
        buf_printf(&call->error, " (it says: %s)", words);
    return false;
}

/* Only for a hub that has been restarted. One that is merely overworked must not be given calls to
 * munged on top. */
static void drop_session(struct call *call)
{
    if (call->sealed_in.expires && call->session->expires == call->sealed_in.expires)
        call->session->expires = 0;
}

int call_finish(struct call *call, const struct config *config, CURLcode result)
{
    if (result != CURLE_OK) {
        bool untrusted =
            result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
        buf_printf(&call->error,
                   untrusted ? "the certificate of the hub at %s cannot be verified: %s; it must "
                               "name that host, and tls_ca its issuer"
                             : "the hub at %s does not answer: %s",
                   config->hub, curl_easy_strerror(result));
        if (result == CURLE_COULDNT_CONNECT)
            drop_session(call);
        return -EHOSTUNREACH;
    }
    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &call->status);
    call->reply = json_parse(buf_text(&call->received), call->received.length);
    if (!is_signed(call, config)) {
        json_drop(&call->reply);
        if (call->status == 401)
            drop_session(call);
        return -EPERM;
    }
    if (call->status == 200 && call->reply)
        return 0;
    buf_puts(&call->error,
             text_or(json_text(call->reply, "error"), "the hub's reply makes no sense"));
    return -EREMOTEIO;
}

int call_run(struct call *call, const struct config *config, const char *target, const char *body,
             int64_t timeout)
{
    int error = call_prepare(call, config, target, body, timeout);
    return error ? error : call_finish(call, config, curl_easy_perform(call->curl));
}

void call_free(struct call *call)
{
    curl_easy_cleanup(call->curl);
    call->curl = NULL;
    reset(call);
}

void call_query(struct buf *target, const char *name, const char *value)
{
    if (!value)
        return;
    char *escaped = curl_easy_escape(NULL, value, 0);
    target->failed |= !escaped;
    buf_printf(target, "%c%s=%s", strchr(buf_text(target), '?') ? '&' : '?', name,
               text_or(escaped, ""));
    curl_free(escaped);
}
