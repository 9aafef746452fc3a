/* Both directions are signed with munge.
 *
 * munge proves a uid and carries a payload. The payload names what is signed: a request's method,
 * target and body, or a reply's status, body and the request that it answers. So a credential is
 * good for one message alone, and munged refuses it the second time.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/text.h"

#define AUTH_REQUEST_HEADER "Authorization"
#define AUTH_SCHEME "Munge "
#define AUTH_REPLY_HEADER "Rollcall-Signature"

#define AUTH_KEY_BYTES 32
#define AUTH_HEX_LENGTH 64

/* In lower-case hex: SHA-256, and HMAC-SHA-256 with a key of AUTH_KEY_BYTES. */
struct label auth_digest(const char *bytes, size_t length);
struct label auth_seal(const unsigned char *key, const char *text);

/* In constant time. False for NULL. */
bool auth_seal_fits(const unsigned char *key, const char *text, const char *seal);

/* The payloads. The caller frees them. */
char *auth_request_claim(const char *method, const char *target, const char *body, size_t length);
char *auth_reply_claim(const char *request_credential, int status, const char *body, size_t length);

/* `socket` is munged's, or NULL for the usual one. On failure `why` gets the cause. */
char *auth_sign(const char *socket, const char *claim, struct buf *why);

/* The same for a claim that holds a secret: it is encrypted, and munged opens it for root alone. */
char *auth_sign_for_root(const char *socket, const char *claim, struct buf *why);

/* Who signed, and what; the caller frees *claim. -EACCES for a bad credential, -EAGAIN if munged
 * cannot be asked. */
int auth_open(const char *socket, const char *credential, uid_t *uid, char **claim,
              struct buf *why);
