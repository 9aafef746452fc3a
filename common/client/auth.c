/* Hashes and HMACs with OpenSSL, and the texts that credentials sign. */
#include "client/auth.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#define KEY_PREFIX "rollcall key "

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

/* The algorithm is cached, since OpenSSL's lookup of it costs more than the hash. */
static struct label digest(const char *bytes, size_t length)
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
    OSSL_PARAM params[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                           OSSL_PARAM_END};
    EVP_MAC_free(kind);
    if (hmac && EVP_MAC_CTX_set_params(hmac, params))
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

char *auth_request_claim(const char *method, const char *target, const char *body, size_t length,
                         const struct pin *pin)
{
    return text_format("rollcall request %s %s %s %s", method, target, digest(body, length).text,
                       pin->text);
}

bool auth_claim_fits(const char *claim, const char *wanted, bool pin_optional)
{
    const char *rest = text_after(wanted, claim);
    return rest && (!*rest || (pin_optional && rest == strrchr(wanted, ' ')));
}

char *auth_link_claim(const struct pin *pin)
{
    return text_format("rollcall link %s", pin->text);
}

char *auth_key_claim(const struct pin *pin)
{
    return text_format(KEY_PREFIX "%s", pin->text);
}

bool auth_parse_key_claim(const char *claim, struct pin *pin)
{
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const char *text = text_after(claim, KEY_PREFIX);
    if (!text || strspn(text, base64) != AUTH_PIN_LENGTH - 1 ||
        !text_equal(text + AUTH_PIN_LENGTH - 1, "="))
        return false;
    memcpy(pin->text, text, sizeof pin->text);
    return true;
}

char *auth_sealed_key(const unsigned char *secret, const struct pin *pin)
{
    auto_free char *claim = auth_key_claim(pin);
    return text_format("%s %s", claim, auth_seal(secret, claim).text);
}

bool auth_parse_sealed_key(const unsigned char *secret, const char *reply, struct pin *pin)
{
    const char *space = strrchr(reply, ' ');
    auto_free char *claim = space ? text_copy_prefix(reply, (size_t)(space - reply)) : NULL;
    return claim && auth_seal_fits(secret, claim, space + 1) && auth_parse_key_claim(claim, pin);
}
