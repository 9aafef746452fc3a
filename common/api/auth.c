#include "api/auth.h"

#include <munge.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

static struct label hex_of(const unsigned char *sum)
{
    struct label hex;
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        hex.text[2 * i] = "0123456789abcdef"[sum[i] >> 4];
        hex.text[2 * i + 1] = "0123456789abcdef"[sum[i] & 15];
    }
    hex.text[AUTH_HEX_LENGTH] = '\0';
    return hex;
}

struct label auth_digest(const char *bytes, size_t length)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)(bytes ? bytes : ""), length, sum) ? hex_of(sum)
                                                                            : (struct label){0};
}

struct label auth_seal(const unsigned char *key, const char *text)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    return text && HMAC(EVP_sha256(), key, AUTH_KEY_BYTES, (const unsigned char *)text,
                        strlen(text), sum, NULL)
               ? hex_of(sum)
               : (struct label){0};
}

bool auth_seal_fits(const unsigned char *key, const char *text, const char *seal)
{
    struct label right = auth_seal(key, text);
    return seal && *right.text && strlen(seal) == AUTH_HEX_LENGTH &&
           CRYPTO_memcmp(right.text, seal, AUTH_HEX_LENGTH) == 0;
}

char *auth_request_claim(const char *method, const char *target, const char *body, size_t length)
{
    return text_format("rollcall request %s %s %s", method, target, auth_digest(body, length).text);
}

char *auth_reply_claim(const char *request_credential, int status, const char *body, size_t length)
{
    return text_format("rollcall reply %s %d %s",
                       auth_digest(request_credential, strlen(request_credential)).text, status,
                       auth_digest(body, length).text);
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

static char *sign(const char *socket, const char *claim, bool secret, struct buf *why)
{
    char *credential = NULL;
    munge_ctx_t context = open_context(socket);
    munge_err_t error = context && claim ? EMUNGE_SUCCESS : EMUNGE_NO_MEMORY;
    if (!error && secret)
        error = munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, (uid_t)0);
    if (!error && secret)
        error = munge_ctx_set(context, MUNGE_OPT_CIPHER_TYPE, MUNGE_CIPHER_AES128);
    if (!error)
        error = munge_encode(&credential, context, claim, (int)strlen(claim));
    close_context(context, error, why);
    return credential;
}

char *auth_sign(const char *socket, const char *claim, struct buf *why)
{
    return sign(socket, claim, false, why);
}

char *auth_sign_for_root(const char *socket, const char *claim, struct buf *why)
{
    return sign(socket, claim, true, why);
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
