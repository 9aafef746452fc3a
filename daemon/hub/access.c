/* Who sent a request, and whether they may. The sender is known before a byte of the body is kept.
 *
 * A munge credential proves a user. A session, which only root can get, proves a node's daemon. A
 * pass proves a user to the web page, and is good for reading alone.
 */
#include <microhttpd.h>
#include <openssl/rand.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/user.h"
#include "hub.h"

#define PASS_SCHEME "Bearer "

int access_open(struct hub *hub)
{
    return RAND_bytes(hub->pass_key, sizeof hub->pass_key) == 1 ? 0 : -EIO;
}

bool is_admin(const struct hub *hub, uid_t uid)
{
    const struct config *config = &hub->service.config;
    return uid == 0 || user_in_list(config->hub_user, uid) || user_in_list(config->admins, uid);
}

bool access_hides(const struct request *request, const char *subject)
{
    json_object *public = json_member(request->hub->view, "public", json_type_object);
    return !json_flag(public, subject) && !is_admin(request->hub, request->uid);
}

bool access_withholds(struct request *request, const char *subject)
{
    if (!access_hides(request, subject))
        return false;
    if (request->hub->view)
        request_refuse(request, MHD_HTTP_FORBIDDEN,
                       "Slurm's PrivateData keeps %s from users here, and so does Rollcall",
                       subject);
    else
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub has not reached slurmctld yet");
    return true;
}

char *pass_issue(const struct hub *hub, uid_t uid, int64_t lifetime)
{
    int64_t expires = clock_steady() + lifetime;
    auto_free char *terms = text_format("%u.%lld", uid, (long long)expires);
    return terms ? text_format("%s.%s", terms, auth_seal(hub->pass_key, terms).text) : NULL;
}

static void open_pass(struct request *request, const char *pass)
{
    const char *seal = strrchr(pass, '.');
    auto_free char *terms = seal ? strndup(pass, (size_t)(seal - pass)) : NULL;
    char *rest = NULL;
    uid_t uid = terms ? (uid_t)strtoul(terms, &rest, 10) : 0;
    request->by_pass = terms && auth_seal_fits(request->hub->pass_key, terms, seal + 1) &&
                       strtoll(rest + 1, NULL, 10) > clock_steady();
    if (request->by_pass)
        request->uid = uid;
    else
        request_refuse(
            request, MHD_HTTP_UNAUTHORIZED,
            "this link has expired, or the hub was restarted; get another with: rollcall web");
}

static void open_session(struct request *request, const char *method, const char *credential)
{
    text_replace(&request->credential, credential);
    const struct session *session =
        sessions_admit(&request->hub->sessions, credential, method, request->target, clock_steady(),
                       &request->claim);
    if (!session) {
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "that session is not, or no longer, open");
        return;
    }
    request->session = *session;
    request->uid = 0;
}

static void open_munge(struct request *request, const char *credential)
{
    auto_buf struct buf why = {0};
    text_replace(&request->credential, credential);
    int error = request->credential
                    ? auth_open(request->hub->service.config.munge_socket, request->credential,
                                &request->uid, &request->claim, &why)
                    : -EACCES;
    if (error)
        request_refuse(request,
                       error == -EACCES ? MHD_HTTP_UNAUTHORIZED : MHD_HTTP_SERVICE_UNAVAILABLE,
                       "%s", text_or(why.data, "a munge credential is required"));
}

static void identify(struct request *request, const char *method)
{
    const char *header = request_header(request, AUTH_REQUEST_HEADER), *rest;
    if ((rest = text_after(header, SESSION_SCHEME)))
        open_session(request, method, rest);
    else if ((rest = text_after(header, PASS_SCHEME)))
        open_pass(request, rest);
    else
        open_munge(request, text_after(header, AUTH_SCHEME));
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
    else
        share_enter(request);
    share_charge(request, 0, length);
}

/* A hub that is overworked would otherwise spend all its time on requests whose senders have given
 * up by the time it answers. Outside a session, the answer takes calls to munged at both ends. */
static bool is_stale(const struct request *request)
{
    bool sealed = text_after(request_header(request, AUTH_REQUEST_HEADER), SESSION_SCHEME);
    return request_age(request) > (sealed ? HUB_DEADLINE * 4 / 5 : HUB_DEADLINE / 2);
}

void access_admit(struct request *request, const char *method, const char *path)
{
    bool path_known;
    const struct route *route = request->route = route_find(method, path, &path_known);
    if (route && route->access == FOR_NODES && is_stale(request))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub is behind");
    else if (!route || route->access != FOR_ANYONE)
        identify(request, method);
    if (request->status)
        return;
    if (!route && path_known)
        request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%s does not take %s", path, method);
    else if (!route)
        request_refuse(request, MHD_HTTP_NOT_FOUND, "this hub (" VERSION ") has no %s", path);
    else if (request->by_pass && (route->access != FOR_USERS || !text_equal(method, "GET")))
        request_refuse(request, MHD_HTTP_FORBIDDEN, "a link to the web page is for reading");
    else if (request->session.expires && route->access != FOR_NODES)
        request_refuse(request, MHD_HTTP_FORBIDDEN, "a session is for a node's reports");
    else if (route->access == FOR_NODES && request->uid != 0)
        request_refuse(request, MHD_HTTP_FORBIDDEN, "only root may report for a node");
    else if (route->access == FOR_ADMINS && !is_admin(request->hub, request->uid))
        request_refuse(
            request, MHD_HTTP_FORBIDDEN,
            "only root and the admins named in rollcall.conf may do that, and you are %s",
            user_name(request->uid).text);
    else
        check_length(request);
}

void access_confirm(struct request *request, const char *method)
{
    const struct buf *upload = &request->upload;
    auto_free char *claim =
        auth_request_claim(method, request->target, upload->data, upload->length);
    if (upload->failed || !claim)
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub is out of memory");
    else if (request->claim && !text_equal(claim, request->claim))
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "the credential is for another request");
}

char *access_sign(struct request *request, int status, const char *body, size_t length)
{
    struct hub *hub = request->hub;
    auto_buf struct buf why = {0};
    auto_free char *claim =
        request->claim ? auth_reply_claim(request->credential, status, body, length) : NULL;
    if (!claim)
        return NULL;
    if (request->session.expires)
        return strdup(auth_seal(request->session.key, claim).text);
    bool wished = status == MHD_HTTP_OK && request->route->access == FOR_NODES &&
                  request_header(request, SESSION_WISH_HEADER);
    const struct session *session = wished ? sessions_open(&hub->sessions, clock_steady()) : NULL;
    auto_free char *offer = session ? session_offer(session, claim) : NULL;
    return offer ? auth_sign_for_root(hub->service.config.munge_socket, offer, &why)
                 : auth_sign(hub->service.config.munge_socket, claim, &why);
}
