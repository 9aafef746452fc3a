/* What admins are told of unasked: one message for all that happened at about the same time.
 *
 * A reason may hold a user's words, such as a program's name. Each event is one cleaned line that
 * starts with words of ours, and the form for a chat can neither ping nor link.
 */
#pragma once

#include "hub/policy/cluster.h"
#include "proto/json.h"

#define NOTICE_LINES 20
#define NOTICE_LIMIT "limit" /* in place of a verb */

#define FIRST_NOTICE_RETRY SECOND
#define LONGEST_NOTICE_RETRY (5 * MINUTE)

/* An entry of the history, or the limit. It borrows its texts. */
struct news {
    const char *verb, *nodes, *code, *reason, *actor;
    const char *error; /* why it failed, or what was left undone */
    int64_t time;
    bool dry_run, failed;
};

/* Start it as {0}. */
struct notice {
    struct notice_event {
        json_object *first; /* the first news of its kind */
        struct names nodes;
        bool varies; /* the reasons differ */
    } * at;
    size_t count;
};

/* News of the same verb, code and outcome joins one event. */
void notice_add(struct notice *notice, const struct news *news);

/* {hub, text, events}; the caller drops it. It also frees the notice. */
json_object *notice_finish(struct notice *notice, const struct cluster *cluster, const char *hub);

/* The same message as a Slack-compatible webhook takes it. The caller drops it. */
json_object *notice_for_chat(json_object *message);

/* How long to wait after this many failures in a row. */
int64_t notice_backoff(int64_t failures);
