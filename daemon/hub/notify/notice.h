/* Builds a notification for admins: one message for all that happened at about the same time.
 *
 * A reason may hold a user's text, such as a program's name. So each event is one sanitized line
 * that starts with Rollcall's own text, and the form for a chat cannot mention anyone or link.
 */
#pragma once

#include "hub/cluster/hit_list.h"
#include "hub/policy/cluster.h"
#include "proto/reply.h"

#define NOTICE_LINES 20
#define NOTICE_LIMIT "limit" /* in place of a verb */

#define FIRST_NOTICE_RETRY SECOND
#define LONGEST_NOTICE_RETRY (5 * MINUTE)

/* An entry of the history, or the limit. It borrows its texts. */
struct notice_item {
    const char *verb, *nodes, *code, *reason, *actor;
    const char *error; /* why it failed, or what was left undone */
    int64_t time;
    bool dry_run, failed;
    const struct action_record *action; /* for the jobs that its fault hit; may be NULL */
};

/* One event as a notification lists it. It owns its texts. */
struct notice_entry {
    int64_t time;
    char *verb, *nodes, *code, *reason, *by, *error, *modules;
    bool dry_run, failed;
    struct hit_jobs jobs;
};

/* A message as the outbox stores it, and as notify_command gets it. */
struct notification {
    json_object *events; /* a list, which is passed on as it is */
    char *hub, *text;
};
DECLARE_TABLE(notification)

/* A notification that is being built. Start it as {0}. */
struct notice {
    struct notice_event {
        struct notice_entry first; /* the first item that it holds */
        struct names nodes;
        struct hit_list hits; /* as root sees them */
        bool varies;          /* the reasons differ */
    } * at;
    size_t count;
};

/* Adds an item. Items with the same verb, code and outcome are merged into one event. */
void notice_add(struct notice *notice, const struct notice_item *item);

/* Returns {hub, text, events}, which the caller drops, and frees the notice. */
json_object *notice_finish(struct notice *notice, const struct cluster *cluster, const char *hub);

/* The same message as a Slack-compatible webhook takes it. The caller drops it. */
json_object *notice_for_chat(json_object *message);

/* How long to wait after this many failures in a row. */
int64_t notice_backoff(int64_t failures);
