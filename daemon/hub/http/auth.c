/* Who sent a request, and whether they may. The sender is known before a byte of the body is kept.
 *
 * A munge credential proves a user. A token, which only root can get, proves a node's daemon. A
 * pass proves a user to the web page, and is good for reading alone.
 */
#include <openssl/rand.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/user.h"
#include "hub/core/privacy.h"
#include "hub/http/private.h"
#include "hub/http/request.h"
#include "hub/http/server.h"

#define NODE_SUBJECT "node" /* in a token, where a pass has the uid */

static unsigned char token_key[AUTH_KEY_BYTES];

/* A name in braces, at the end, stands for any text. */
static bool path_matches(const char *pattern, const char *path)
{
    size_t fixed = strcspn(pattern, "{");
    return pattern[fixed] ? strncmp(pattern, path, fixed) == 0 : text_equal(pattern, path);
}

const struct route *route_find(const struct route *routes, const char *method, const char *path,
                               bool *path_known)
{
    *path_known = false;
    for (const struct route *route = routes; route->path; route++) {
        if (!path_matches(route->path, path))
            continue;
        *path_known = true;
        if (text_equal(route->method, method))
            return route;
    }
    return NULL;
}

int access_open(void)
{
    return RAND_bytes(token_key, sizeof token_key) == 1 ? 0 : -EIO;
}

/* SUBJECT.EXPIRES.HMAC. The key is in memory alone, so no token outlives the hub. */
static char *issue_token(const char *subject, int64_t lifetime)
{
    int64_t expires = clock_steady() + lifetime;
    auto_free char *terms = subject ? text_format("%s.%lld", subject, (long long)expires) : NULL;
    return terms ? text_format("%s.%s", terms, auth_seal(token_key, terms).text) : NULL;
}

char *auth_issue_web_token(uid_t uid, int64_t lifetime)
{
    auto_free char *subject = text_format("%u", uid);
    return issue_token(subject, lifetime);
}

char *access_node_token(const struct request *request)
{
    bool earned =
        request->status == MHD_HTTP_OK && request->claim && request->route->access == FOR_NODES;
    return earned ? issue_token(NODE_SUBJECT, AUTH_TOKEN_LIFETIME) : NULL;
}

static void open_token(struct request *request, const char *token)
{
    const char *seal = strrchr(token, '.');
    auto_free char *terms = seal ? strndup(token, (size_t)(seal - token)) : NULL;
    bool valid = terms && auth_seal_fits(token_key, terms, seal + 1) &&
                 strtoll(strchr(token, '.') + 1, NULL, 10) > clock_steady();
    bool of_node = text_after(token, NODE_SUBJECT ".");
    if (!valid) {
        request_refuse(
            request, MHD_HTTP_UNAUTHORIZED, "this %s has expired, or the hub was restarted%s",
            of_node ? "token" : "link", of_node ? "" : "; get another with: rollcall web");
        return;
    }
    request->by_node_token = of_node;
    request->via_web_token = !of_node;
    request->uid = of_node ? 0 : (uid_t)strtoul(token, NULL, 10);
}

static void on_credential_decoded(struct munged_result *result, void *context)
{
    struct request *request = context;
    if (result->error) {
        request_refuse(request,
                       result->error == -EACCES ? MHD_HTTP_UNAUTHORIZED
                                                : MHD_HTTP_SERVICE_UNAVAILABLE,
                       "%s", result->why);
        return;
    }
    request->uid = result->uid;
    request->claim = result->text;
    result->text = NULL;
    request_resume(request);
}

static void identify(struct request *request)
{
    const char *header = request_header(request, AUTH_REQUEST_HEADER), *rest;
    if ((rest = text_after(header, AUTH_TOKEN_SCHEME)))
        open_token(request, rest);
    else if ((rest = text_after(header, AUTH_MUNGE_SCHEME)))
        request_ask_munged(request, MUNGED_DECODE, rest, on_credential_decoded);
    else
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "a munge credential is required");
}

static void check_length(struct request *request)
{
    int64_t length = 0;
    int64_t limit = !text_equal(request->route->method, "POST") ? 0
                    : request->route->access == FOR_NODES       ? MAX_REQUEST_BYTES
                                                                : MAX_USER_REQUEST_BYTES;
    if (request_header(request, "Transfer-Encoding") ||
        text_parse_number(text_or(request_header(request, "Content-Length"), "0"), &length) < 0)
        request_refuse(request, MHD_HTTP_LENGTH_REQUIRED, "a body needs a Content-Length");
    else if (length > limit)
        request_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, "the body has %s; the limit is %s",
                       text_size(length).text, text_size(limit).text);
    else if (!request->route->unlimited)
        share_enter(request);
    share_charge(request, 0, length);
}

/* A hub that is overworked would otherwise spend all its time on requests whose senders have given
 * up by the time it answers. Without a token, the answer also takes a call to munged. */
static bool is_stale(const struct request *request)
{
    bool has_token = text_after(request_header(request, AUTH_REQUEST_HEADER), AUTH_TOKEN_SCHEME);
    return request_age(request) > (has_token ? HUB_DEADLINE * 4 / 5 : HUB_DEADLINE / 2);
}

void access_admit(struct request *request, const struct route *routes, const char *method,
                  const char *path)
{
    bool path_known;
    const struct route *route = request->route = route_find(routes, method, path, &path_known);
    /* Neither 400 nor 413, for which a daemon would drop its events. */
    if (!request->encrypted && !(route && route->allows_plain))
        request_refuse(request, MHD_HTTP_UPGRADE_REQUIRED,
                       "this hub takes only HTTPS, on this same port; upgrade Rollcall on this "
                       "machine, or use https://");
    else if (!request->claim && route && route->access == FOR_NODES && is_stale(request))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub is behind");
    else if (!request->claim && (!route || route->access != FOR_ANYONE))
        identify(request);
    if (request->status || request->suspended)
        return;
    if (!route && path_known)
        request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%s does not take %s", path, method);
    else if (!route)
        request_refuse(request, MHD_HTTP_NOT_FOUND, "this hub (" VERSION ") has no %s", path);
    else if (request->via_web_token && (route->access != FOR_USERS || !text_equal(method, "GET")))
        request_refuse(request, MHD_HTTP_FORBIDDEN, "a link to the web page is for reading");
    else if (request->by_node_token && route->access != FOR_NODES)
        request_refuse(request, MHD_HTTP_FORBIDDEN, "that token is for a node's reports");
    else if (route->access == FOR_NODES && request->uid != 0)
        request_refuse(request, MHD_HTTP_FORBIDDEN, "only root may report for a node");
    else if (route->access == FOR_ADMINS && !is_admin(request->uid))
        request_refuse(
            request, MHD_HTTP_FORBIDDEN,
            "only root and the admins named in rollcall.conf may do that, and you are %s",
            user_name(request->uid).text);
    else
        check_length(request);
}

/* A credential that names no key may have been seen on its way to a false hub, or in the clear. It
 * is taken only with a site's certificate, which callers verify by its issuer. */
void access_confirm(struct request *request, const char *method)
{
    const struct buf *upload = &request->upload;
    const struct certificate *certificate = http_certificate();
    auto_free char *wanted = request->claim
                                 ? auth_request_claim(method, request->target, upload->data,
                                                      upload->length, &certificate->pin)
                                 : NULL;
    if (upload->failed || (request->claim && !wanted))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub is out of memory");
    else if (wanted && !auth_claim_fits(request->claim, wanted, certificate->from_site))
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "%s",
                       auth_claim_fits(request->claim, wanted, true)
                           ? "the credential must end in the hub's key, from /v1/key"
                           : "the credential is for another request, or another hub");
}
