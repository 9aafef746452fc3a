#include "api/auth.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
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

/* OpenSSL's one-call functions look their algorithm up each time, which costs more than the sum. */
struct label auth_digest(const char *bytes, size_t length)
{
    static _Thread_local EVP_MD *sha256;
    unsigned char sum[SHA256_DIGEST_LENGTH];
    sha256 = sha256 ? sha256 : EVP_MD_fetch(NULL, "SHA256", NULL);
    return sha256 && EVP_Digest(bytes ? bytes : "", length, sum, NULL, sha256, NULL)
               ? hex_of(sum)
               : (struct label){0};
}

static EVP_MAC_CTX *new_hmac(void)
{
    EVP_MAC *kind = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *hmac = kind ? EVP_MAC_CTX_new(kind) : NULL;
    OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                           OSSL_PARAM_END};
    EVP_MAC_free(kind);
    if (hmac && EVP_MAC_CTX_set_params(hmac, digest))
        return hmac;
    EVP_MAC_CTX_free(hmac);
    return NULL;
}

struct label auth_seal(const unsigned char *key, const char *text)
{
    static _Thread_local EVP_MAC_CTX *hmac;
    unsigned char sum[SHA256_DIGEST_LENGTH];
    size_t length;
    hmac = hmac ? hmac : new_hmac();
    return text && hmac && EVP_MAC_init(hmac, key, AUTH_KEY_BYTES, NULL) &&
                   EVP_MAC_update(hmac, (const unsigned char *)text, strlen(text)) &&
                   EVP_MAC_final(hmac, sum, &length, sizeof sum)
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
