/* The payloads of credentials, and the hashes in them.
 *
 * The hub's credential names its TLS key. A client's credential names one request and that key, so
 * it is useless for another request, or to a server that has another key.
 */
#pragma once

#include "base/text.h"

/* The header that carries a credential, and its schemes. */
#define AUTH_REQUEST_HEADER "Authorization"
#define AUTH_MUNGE_SCHEME "Munge "
#define AUTH_SLURM_SCHEME "Slurm "
#define AUTH_TOKEN_SCHEME "Bearer "

/* The reply header that gives a caller of the nodes' routes a token, to use in place of credentials
 * for a while. A login on a link lasts as long. */
#define AUTH_TOKEN_HEADER "Rollcall-Token"
#define AUTH_TOKEN_LIFETIME HOUR

/* The payload of the auth/slurm credential with which a client asks for the hub's key. */
#define AUTH_HELLO_CLAIM "rollcall hello"

/* The sizes of an HMAC key, of a hash in hex, and of a pin. */
#define AUTH_KEY_BYTES 32
#define AUTH_HEX_LENGTH 64
#define AUTH_PIN_LENGTH 44

/* The SHA-256 of a TLS public key, in base64 (RFC 7469). Empty while it is unknown. */
struct pin {
    char text[AUTH_PIN_LENGTH + 1];
};

/* HMAC-SHA-256 with a key of AUTH_KEY_BYTES, in lower-case hex. */
struct label auth_seal(const unsigned char *key, const char *text);

/* Whether `seal` is auth_seal() of the text, in constant time. False for NULL. */
bool auth_seal_fits(const unsigned char *key, const char *text, const char *seal);

/* The payload for a request to the hub that has this key. The caller frees it. */
char *auth_request_claim(const char *method, const char *target, const char *body, size_t length,
                         const struct pin *pin);

/* Whether `claim` equals `wanted`, a result of auth_request_claim(). With `pin_optional` it may
 * lack the pin. */
bool auth_claim_fits(const char *claim, const char *wanted, bool pin_optional);

/* The payload with which a node logs in on a link to the hub that has this key. The caller frees
 * it. */
char *auth_link_claim(const struct pin *pin);

/* The payload in which the hub names its key. The caller frees it. */
char *auth_key_claim(const struct pin *pin);

/* Reads such a payload. False, with `pin` unchanged, for any other text. */
bool auth_parse_key_claim(const char *claim, struct pin *pin);

/* The hub's reply to an auth/slurm credential with this secret: that payload and its HMAC. The
 * caller frees it. */
char *auth_sealed_key(const unsigned char *secret, const struct pin *pin);

/* Reads such a reply. False, with `pin` unchanged, unless it was made with this secret. */
bool auth_parse_sealed_key(const unsigned char *secret, const char *reply, struct pin *pin);
