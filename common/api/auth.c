#include "api/auth.h"

#include <munge.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "base/text.h"

static struct label digest(const char *bytes, size_t length)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    struct label hex;
    SHA256((const unsigned char *)(bytes ? bytes : ""), length, sum);
    for (size_t i = 0; i < sizeof sum; i++)
        snprintf(hex.text + 2 * i, 3, "%02x", sum[i]);
    return hex;
}

char *auth_request_claim(const char *method, const char *target, const char *body, size_t length)
{
    return text_format("rollcall request %s %s %s", method, target, digest(body, length).text);
}

char *auth_reply_claim(const char *request_credential, int status, const char *body, size_t length)
{
    return text_format("rollcall reply %s %d %s",
                       digest(request_credential, strlen(request_credential)).text, status,
                       digest(body, length).text);
}

static munge_ctx_t open_context(const char *socket)
{
    munge_ctx_t context = munge_ctx_create();
    if (context && socket)
        munge_ctx_set(context, MUNGE_OPT_SOCKET, socket);
    return context;
}

static void close_context(munge_ctx_t context, munge_err_t error, struct buf *why)
{
    if (error)
        buf_printf(why, "munge: %s",
                   text_or(context ? munge_ctx_strerror(context) : NULL, munge_strerror(error)));
    if (context)
        munge_ctx_destroy(context);
}

char *auth_sign(const char *socket, const char *claim, struct buf *why)
{
    char *credential = NULL;
    munge_ctx_t context = open_context(socket);
    munge_err_t error = context && claim
                            ? munge_encode(&credential, context, claim, (int)strlen(claim))
                            : EMUNGE_NO_MEMORY;
    close_context(context, error, why);
    return credential;
}

int auth_open(const char *socket, const char *credential, uid_t *uid, char **claim, struct buf *why)
{
    auto_free void *payload = NULL;
    int length = 0;
    munge_ctx_t context = open_context(socket);
    munge_err_t error = context ? munge_decode(credential, context, &payload, &length, uid, NULL)
                                : EMUNGE_NO_MEMORY;
    close_context(context, error, why);
    if (error == EMUNGE_SOCKET || error == EMUNGE_TIMEOUT || error == EMUNGE_NO_MEMORY)
        return -EAGAIN;
    if (error)
        return -EACCES;
    *claim = strndup(payload ? payload : "", (size_t)length);
    return *claim ? 0 : -EAGAIN;
}
