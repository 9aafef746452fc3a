#include "api/auth.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "api/munged.h"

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

char *auth_sign(const char *socket, const char *claim, struct buf *why)
{
    char *credential = NULL;
    munged_call(socket, MUNGED_SIGN, claim, &credential, NULL, why);
    return credential;
}

char *auth_sign_for_root(const char *socket, const char *claim, struct buf *why)
{
    char *credential = NULL;
    munged_call(socket, MUNGED_SIGN_FOR_ROOT, claim, &credential, NULL, why);
    return credential;
}

int auth_open(const char *socket, const char *credential, uid_t *uid, char **claim, struct buf *why)
{
    return munged_call(socket, MUNGED_OPEN, credential, claim, uid, why);
}
