/* A key that the hub shares with one daemon, so that their messages need no call to munged.
 *
 * The hub makes it up, and sends it inside the munge credential that signs a reply, which only root
 * can open. Each later request carries a counter and is sealed with the key, and so is its reply.
 * A counter is good once. The hub keeps sessions in memory alone, so none outlives it.
 */
#pragma once

#include "api/auth.h"

#define SESSION_SCHEME "Session "
#define SESSION_WISH_HEADER "Rollcall-Session"
#define SESSION_LIFETIME HOUR

/* Times are on the holder's steady clock. */
struct session {
    int64_t id, expires;
    int64_t counter; /* the highest used */
    uint64_t used;   /* the hub's: bit N stands for counter - N */
    unsigned char key[AUTH_KEY_BYTES];
};

struct sessions {
    struct session *at;
    size_t count, next;
};

/* The hub's side. Both give NULL on failure; a session is valid until the next is opened. */
struct session *sessions_open(struct sessions *sessions, int64_t now);

/* The session that sealed a credential for this method and target, if its counter is new. The
 * caller frees *claim. */
struct session *sessions_admit(struct sessions *sessions, const char *credential,
                               const char *method, const char *target, int64_t now, char **claim);

/* The claim of a reply, with the session after it. The caller frees it. */
char *session_offer(const struct session *session, const char *claim);

/* The daemon's side. Takes what followed the claim in an offer, to be renewed before it expires. */
bool session_accept(struct session *session, const char *offer, int64_t now);

/* A credential for a request's claim. The caller frees it. */
char *session_sign(struct session *session, const char *claim);
