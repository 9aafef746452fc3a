#include "hub/http/auth.h"

#include "base/clock.h"
#include "base/user.h"
#include "hub/core/privacy.h"
#include "hub/http/connections.h"
#include "hub/http/replay_cache.h"
#include "hub/http/token.h"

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

static void check_token(struct request *request, const char *text)
{
    struct token token = token_verify(text);
    if (!token.valid) {
        request_refuse(request, MHD_HTTP_UNAUTHORIZED,
                       "this %s has expired, or the hub was restarted%s",
                       token.of_node ? "token" : "link",
                       token.of_node ? "" : "; get another with: rollcall web");
        return;
    }
    request->via_node_token = token.of_node;
    request->via_web_token = !token.of_node;
    request->uid = token.uid;
}

static void on_credential_decoded(struct credential_result *result, void *context)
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

/* The credential that asks for the hub's key travels in the clear, so it must prove no user. */
static void on_slurm_credential_decoded(struct credential_result *result, void *request)
{
    if (text_equal(result->text, AUTH_HELLO_CLAIM))
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "the credential is for another request");
    else if (!result->error && !replay_cache_add(result, clock_wall()))
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, SLURM_ERROR_PREFIX "replayed credential");
    else
        on_credential_decoded(result, request);
}

void auth_check_credential(struct request *request)
{
    const char *header = request->authorization, *rest;
    if ((rest = text_after(header, AUTH_MUNGE_SCHEME)))
        request_run_credential_task(request, MUNGE_DECODE, rest, on_credential_decoded);
    else if ((rest = text_after(header, AUTH_SLURM_SCHEME)))
        request_run_credential_task(request, SLURM_DECODE, rest, on_slurm_credential_decoded);
    else
        request_refuse(request, MHD_HTTP_UNAUTHORIZED,
                       "an auth/slurm or munge credential is required");
}

static void identify(struct request *request)
{
    const char *token = text_after(request->authorization, AUTH_TOKEN_SCHEME);
    if (token)
        check_token(request, token);
    else
        auth_check_credential(request);
}

static bool is_rate_limited(const struct request *request)
{
    return !request->route->unlimited && (request->uid == (uid_t)-1 || !is_admin(request->uid));
}

static void check_limits(struct request *request)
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
    else if (is_rate_limited(request) &&
             !rate_limit_enter(&request->quota, request->uid, clock_steady()))
        request_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
                       "you ask more of the hub than one user's share; try again in a moment");
    rate_limit_charge(&request->quota, 0, length, clock_steady());
}

/* An overloaded hub would otherwise spend all its time on requests whose clients have timed out.
 * Without a token, the answer also waits for a credential to be checked. */
static bool is_stale(const struct request *request)
{
    bool has_token = text_after(request->authorization, AUTH_TOKEN_SCHEME);
    int fd =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return socket_age(fd) > (has_token ? HUB_DEADLINE * 4 / 5 : HUB_DEADLINE / 2);
}

void auth_admit(struct request *request, const struct route *routes, const char *method,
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
    else if (request->via_node_token && route->access != FOR_NODES)
        request_refuse(request, MHD_HTTP_FORBIDDEN, "that token is for a node's reports");
    else if (route->access == FOR_NODES && request->uid != 0)
        request_refuse(request, MHD_HTTP_FORBIDDEN, "only root may report for a node");
    else if (route->access == FOR_ADMINS && !is_admin(request->uid))
        request_refuse(
            request, MHD_HTTP_FORBIDDEN,
            "only root and the admins named in rollcall.conf may do that, and you are %s",
            user_name(request->uid).text);
    else
        check_limits(request);
}

/* A credential that names no key may have been seen on its way to a false hub, or in the clear. It
 * is taken only with a site's certificate, which callers verify by its issuer. */
void auth_check_signature(struct request *request, const char *method,
                          const struct certificate *certificate)
{
    if (!request->claim)
        return;
    auto_free char *wanted = auth_request_claim(method, request->target, request->upload.data,
                                                request->upload.length, &certificate->pin);
    if (!auth_claim_fits(request->claim, wanted, certificate->from_site))
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "%s",
                       auth_claim_fits(request->claim, wanted, true)
                           ? "the credential must end in the hub's key, from /v1/key"
                           : "the credential is for another request, or another hub");
}

void auth_check_login(struct request *request, const struct certificate *certificate)
{
    auto_free char *wanted = auth_link_claim(&certificate->pin);
    if (!text_equal(request->claim, wanted))
        request_refuse(request, MHD_HTTP_UNAUTHORIZED,
                       "the credential is for another request, or another hub");
    else if (request->uid != 0)
        request_refuse(request, MHD_HTTP_FORBIDDEN, "only root may report for a node");
}
