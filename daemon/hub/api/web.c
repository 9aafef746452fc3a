/* The web page's files, which are built in and hold nothing about the cluster, and the tokens with
 * which it asks for the rest. */
#include "base/clock.h"
#include "base/user.h"
#include "hub/api/routes.h"
#include "hub/core/privacy.h"
#include "hub/http/request.h"
#include "hub/http/server.h"
#include "hub/http/token.h"
#include "proto/reply_web.h"

#define MAX_TOKEN_LIFETIME (12 * HOUR)

static const struct file {
    const char *name, *bytes;
    size_t length;
} files[] = {
#include "web_files.inc"
};

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".svg", "image/svg+xml"}};
    for (size_t i = 0; i < COUNT(types); i++)
        if (text_equal(strrchr(name, '.'), types[i][0]))
            return types[i][1];
    return "application/octet-stream";
}

void serve_page(struct request *request)
{
    auto_free char *path = xalloc(strndup(request->target, strcspn(request->target, "?")));
    const char *name = text_equal(path, "/") ? "index.html" : text_after(path, "/web/");
    for (const struct file *file = files; file < files + COUNT(files); file++) {
        if (text_equal(file->name, name)) {
            request_send(request, type_of(name), file->bytes, file->length);
            return;
        }
    }
    request_refuse(request, MHD_HTTP_NOT_FOUND, "the web page has no such file");
}

void serve_caller(struct request *request)
{
    json_object *reply = json_object_new_object();
    json_set_text(reply, "user", user_name(request->uid).text);
    json_set_flag(reply, "admin", is_admin(request->uid));
    json_set_text(reply, "version", VERSION);
    request_answer(request, reply);
}

void serve_web_token(struct request *request)
{
    int64_t lifetime = json_number(request->body, "for", 0);
    if (lifetime < SECOND || lifetime > MAX_TOKEN_LIFETIME) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "a link can last from 1 s to %s",
                       text_duration(MAX_TOKEN_LIFETIME).text);
        return;
    }
    SCOPED(pass_reply, reply);
    reply.pass = token_for_user(request->uid, lifetime);
    text_replace(&reply.user, user_name(request->uid).text);
    text_replace(&reply.fingerprint, http_certificate()->fingerprint);
    reply.site_certificate = http_certificate()->from_site;
    reply.expires = clock_wall() + lifetime;
    request_answer(request, codec_encode(&pass_reply_schema, &reply));
}
