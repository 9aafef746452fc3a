#include "api/session.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stdio.h>

#define MAX_SESSIONS (4 * (size_t)MAX_HOSTS)
#define WINDOW 64 /* a daemon's requests overtake each other by far less */
#define LOOKS 4   /* for an expired slot, before the table grows */

struct session *sessions_open(struct sessions *sessions, int64_t now)
{
    struct session *session = NULL;
    for (int i = 0; !session && sessions->count && i < LOOKS; i++) {
        struct session *old = &sessions->at[sessions->next++ % sessions->count];
        if (old->expires <= now || sessions->count >= MAX_SESSIONS)
            session = old;
    }
    if (!session && !(session = array_push(sessions)))
        return NULL;
    *session = (struct session){.id = session - sessions->at, .used = 1};
    if (RAND_bytes(session->key, sizeof session->key) != 1)
        return NULL;
    session->expires = now + SESSION_LIFETIME;
    return session;
}

static bool use_counter(struct session *session, int64_t counter)
{
    int64_t ahead = counter - session->counter;
    if (ahead > 0) {
        session->used = (ahead < WINDOW ? session->used << ahead : 0) | 1;
        session->counter = counter;
        return true;
    }
    if (-ahead >= WINDOW || session->used >> -ahead & 1)
        return false;
    session->used |= UINT64_C(1) << -ahead;
    return true;
}

struct session *sessions_admit(struct sessions *sessions, const char *credential,
                               const char *method, const char *target, int64_t now, char **claim)
{
    char words[4][AUTH_HEX_LENGTH + 1];
    int64_t id, counter;
    if (sscanf(credential, "%18s %18s %64s %64s", words[0], words[1], words[2], words[3]) != 4 ||
        text_parse_number(words[0], &id) < 0 || text_parse_number(words[1], &counter) < 0 ||
        (size_t)id >= sessions->count || sessions->at[id].expires <= now)
        return NULL;
    struct session *session = &sessions->at[id];
    auto_free char *sealed =
        text_format("%lld rollcall request %s %s %s", (long long)counter, method, target, words[2]);
    if (!auth_seal_fits(session->key, sealed, words[3]) || !use_counter(session, counter))
        return NULL;
    return (*claim = strdup(strchr(sealed, ' ') + 1)) ? session : NULL;
}

char *session_offer(const struct session *session, const char *claim)
{
    char key[AUTH_HEX_LENGTH + 1];
    OPENSSL_buf2hexstr_ex(key, sizeof key, NULL, session->key, sizeof session->key, '\0');
    return claim ? text_format("%s %lld %s", claim, (long long)session->id, key) : NULL;
}

bool session_accept(struct session *session, const char *offer, int64_t now)
{
    char id[20], key[AUTH_HEX_LENGTH + 1];
    struct session fresh = {0};
    size_t length = 0;
    if (sscanf(offer, " %18s %64s", id, key) != 2 || text_parse_number(id, &fresh.id) < 0 ||
        !OPENSSL_hexstr2buf_ex(fresh.key, sizeof fresh.key, &length, key, '\0') ||
        length != sizeof fresh.key)
        return false;
    /* Spread out, or nodes that came back together would all renew together. */
    fresh.expires = now + SESSION_LIFETIME / 2 + SESSION_LIFETIME / 4 * fresh.key[0] / 256;
    *session = fresh;
    return true;
}

char *session_sign(struct session *session, const char *claim)
{
    long long counter = ++session->counter;
    auto_free char *sealed = claim ? text_format("%lld %s", counter, claim) : NULL;
    return sealed ? text_format("%lld %lld%s %s", (long long)session->id, counter,
                                strrchr(claim, ' '), auth_seal(session->key, sealed).text)
                  : NULL;
}
