/* Bearer tokens: SUBJECT.EXPIRES.HMAC. The key is only in memory, so a restart revokes them all. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* What a token proves. */
struct token {
    bool valid;   /* it is the hub's own, and has not expired */
    bool of_node; /* it is a node daemon's; otherwise the web page's */
    uid_t uid;
};

/* Makes a new random key. */
int token_make_key(void);

/* A token that lets the web page read what this user may, for a while. The caller frees it. */
char *token_for_user(uid_t uid, int64_t lifetime);

/* A token that a node's daemon uses in place of munge. The caller frees it. */
char *token_for_node(void);

/* Checks a token. */
struct token token_verify(const char *text);
