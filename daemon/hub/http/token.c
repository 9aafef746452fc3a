#include "hub/http/token.h"

#include <openssl/rand.h>

#include "base/clock.h"
#include "client/auth.h"

#define NODE_SUBJECT "node" /* a user's token has the uid instead */

static unsigned char key[AUTH_KEY_BYTES];

int token_make_key(void)
{
    return RAND_bytes(key, sizeof key) == 1 ? 0 : -EIO;
}

static char *issue(const char *subject, int64_t lifetime)
{
    int64_t expires = clock_steady() + lifetime;
    auto_free char *payload = text_format("%s.%lld", subject, (long long)expires);
    return text_format("%s.%s", payload, auth_seal(key, payload).text);
}

char *token_for_user(uid_t uid, int64_t lifetime)
{
    auto_free char *subject = text_format("%u", uid);
    return issue(subject, lifetime);
}

char *token_for_node(void)
{
    return issue(NODE_SUBJECT, AUTH_TOKEN_LIFETIME);
}

struct token token_verify(const char *text)
{
    const char *hmac = strrchr(text, '.');
    auto_free char *payload = hmac ? xalloc(strndup(text, (size_t)(hmac - text))) : NULL;
    bool of_node = text_after(text, NODE_SUBJECT ".");
    bool valid = payload && auth_seal_fits(key, payload, hmac + 1) &&
                 strtoll(strchr(text, '.') + 1, NULL, 10) > clock_steady();
    return (struct token){valid, of_node, of_node ? 0 : (uid_t)strtoul(text, NULL, 10)};
}
