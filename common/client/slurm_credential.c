#include "client/slurm_credential.h"

#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "client/base64.h"
#include "client/sack.h"
#include "client/slurm_key.h"
#include "proto/json.h"

/* Slurm's own tokens can be read on the network, but their payloads never start like this. */
#define PAYLOAD_PREFIX "rollcall "
#define PROOF_TEXT "rollcall client"
#define NONCE_BYTES 18

/* It must fit in the hub's 8 KB for headers. With use_client_ids, a token lists its user's groups.
 */
#define MAX_CREDENTIAL_BYTES (6 * KB)

/* The "context" of a token from Slurm's socket, and of one made here, which Slurm would refuse. */
#define SACK_CONTEXT "sack"
#define OWN_CONTEXT "rollcall"

static struct credential_result failure(int error, const char *why)
{
    struct credential_result result = {.error = error};
    snprintf(result.why, sizeof result.why, SLURM_ERROR_PREFIX "%s", why);
    return result;
}

/* auth_seal() is not used here, since it keeps memory for each thread. */
static bool sign(const void *key, size_t key_length, const char *text, size_t length,
                 unsigned char *signature)
{
    return HMAC(EVP_sha256(), key, (int)key_length, (const unsigned char *)text, length, signature,
                NULL) != NULL;
}

static bool append_proof(struct buf *out, const unsigned char *secret)
{
    unsigned char proof[AUTH_KEY_BYTES];
    if (!sign(secret, AUTH_KEY_BYTES, PROOF_TEXT, strlen(PROOF_TEXT), proof))
        return false;
    base64url_encode(out, proof, sizeof proof);
    return !out->failed;
}

static void append_part(struct buf *token, json_object *part)
{
    const char *text = json_write(part);
    buf_separate(token, ".");
    base64url_encode(token, text, strlen(text));
}

static json_object *parse_part(const char *start, const char *end)
{
    auto_buf struct buf text = {0};
    return base64_decode(&text, start, (size_t)(end - start))
               ? json_parse(buf_text(&text), text.length)
               : NULL;
}

/* These two leave a token's first two parts in `token`, and its signature in `secret`. */
static int token_from_key(const struct slurm_key *key, const char *payload, int64_t now,
                          struct buf *token, unsigned char *secret)
{
    auto_json json_object *header = xalloc(json_object_new_object());
    auto_json json_object *claims = xalloc(json_object_new_object());
    auto_buf struct buf encoded = {0};
    base64url_encode(&encoded, payload, strlen(payload));
    json_set_text(header, "alg", "HS256");
    if (key->id)
        json_set_text(header, "kid", key->id);
    json_set_text(claims, "context", OWN_CONTEXT);
    json_set_number(claims, "iat", now / SECOND);
    json_set_number(claims, "uid", geteuid());
    json_set_text(claims, "payload", buf_text(&encoded));
    append_part(token, header);
    append_part(token, claims);
    return sign(key->bytes.data, key->bytes.length, token->data, token->length, secret) ? 0 : -EIO;
}

static int token_from_socket(const char *payload, struct buf *token, unsigned char *secret)
{
    auto_buf struct buf whole = {0}, signature = {0};
    int error = sack_create_token(payload, &whole);
    if (error)
        return error;
    const char *dot = strrchr(buf_text(&whole), '.');
    if (!dot || !base64_decode(&signature, dot + 1, strlen(dot + 1)) ||
        signature.length != AUTH_KEY_BYTES)
        return -EPROTO;
    buf_add(token, whole.data, (size_t)(dot - whole.data));
    memcpy(secret, signature.data, AUTH_KEY_BYTES);
    return 0;
}

struct credential_result slurm_credential_encode(const char *claim, int64_t now)
{
    struct credential_result result = {0};
    CLEANUP(slurm_key_free) struct slurm_key key = {0};
    auto_buf struct buf payload = {0}, token = {0}, no_key = {0};
    unsigned char nonce[NONCE_BYTES];
    if (RAND_bytes(nonce, sizeof nonce) != 1)
        return failure(-EAGAIN, "OpenSSL gives no random numbers");
    buf_printf(&payload, "%s ", claim);
    base64url_encode(&payload, nonce, sizeof nonce);
    int error = slurm_key_load(&key, NULL, now, &no_key) == 0
                    ? token_from_key(&key, buf_text(&payload), now, &token, result.secret)
                    : token_from_socket(buf_text(&payload), &token, result.secret);
    buf_puts(&token, "~");
    if (error || !append_proof(&token, result.secret))
        return failure(-EAGAIN, error == -ENOENT      ? "no slurmd or sackd listens here"
                                : error == -ETIMEDOUT ? "Slurm's socket does not answer"
                                                      : "Slurm gives no token");
    if (token.length > MAX_CREDENTIAL_BYTES)
        return failure(-EAGAIN, "the token is over 6 KB: too many groups, or too long a request");
    result.text = buf_take(&token);
    return result;
}

/* Fills in `result` from claims whose signature has been verified. Returns why not, or NULL. */
static const char *read_claims(json_object *claims, int64_t now, struct credential_result *result)
{
    auto_buf struct buf payload = {0};
    const char *context = json_text(claims, "context");
    const char *encoded = text_or(json_text(claims, "payload"), "");
    int64_t uid = json_number(claims, "uid", -1);
    if (!(text_equal(context, SACK_CONTEXT) || text_equal(context, OWN_CONTEXT)) || uid < 0 ||
        uid >= UINT32_MAX || !base64_decode(&payload, encoded, strlen(encoded)) ||
        !text_after(buf_text(&payload), PAYLOAD_PREFIX))
        return "the credential was not made for Rollcall";
    if (llabs(json_number(claims, "iat", 0) - now / SECOND) > SLURM_CREDENTIAL_LIFETIME / SECOND)
        return SLURM_ERROR_CLOCKS;
    *strrchr(payload.data, ' ') = '\0'; /* before the nonce */
    result->uid = (uid_t)uid;
    result->text = xstrdup(payload.data);
    return NULL;
}

struct credential_result slurm_credential_decode(const char *credential, int64_t now)
{
    struct credential_result result = {0};
    CLEANUP(slurm_key_free) struct slurm_key key = {0};
    auto_buf struct buf why = {0}, proof = {0};
    const char *dot = strchr(credential, '.'), *end = dot ? strchr(dot, '~') : NULL;
    if (!end)
        return failure(-EACCES, "the credential is malformed");
    /* The header only chooses the key. The algorithm is always HS256. */
    auto_json json_object *header = parse_part(credential, dot);
    int error = slurm_key_load(&key, json_text(header, "kid"), now, &why);
    if (error) {
        auto_free char *reason = text_format("on the hub, %s", buf_text(&why));
        return failure(error == -EACCES ? -EACCES : -EAGAIN, reason);
    }
    if (!sign(key.bytes.data, key.bytes.length, credential, (size_t)(end - credential),
              result.secret) ||
        !append_proof(&proof, result.secret) || strlen(end + 1) != proof.length ||
        CRYPTO_memcmp(end + 1, proof.data, proof.length) != 0)
        return failure(-EACCES, "the credential was not made with the hub's Slurm key");
    auto_json json_object *claims = parse_part(dot + 1, end);
    const char *refusal = read_claims(claims, now, &result);
    return refusal ? failure(-EACCES, refusal) : result;
}
