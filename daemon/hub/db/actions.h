/* The history: every action, with its evidence and outcome. It is kept for ever. */
#pragma once

#include "finding/finding.h"

/* An entry of the history. It borrows its texts and evidence. */
struct action_record {
    const char *verb, *nodes, *code, *reason, *actor;
    struct findings *evidence; /* may be NULL when adding */
    bool dry_run;
    bool pending; /* its outcome is not known yet */
    bool quiet;   /* no notification is sent for it */

    /* Set only when it is read. */
    int64_t id, time;
    const char *outcome, *error;
};

/* Gets each entry in turn, and returns false to stop. */
typedef bool action_visitor(const struct action_record *action, void *context);

/* Adds an entry. Returns its id, or a negative errno. */
int64_t db_action_add(const struct action_record *action);

/* Sets the outcome of a pending entry. `error` may be NULL. */
void db_action_set_outcome(int64_t id, const char *outcome, const char *error);

/* Whether the entry still waits for its outcome. */
bool db_action_is_pending(int64_t id);

/* Marks as failed all that an earlier run of the hub left pending. */
void db_actions_fail_pending(void);

/* The number of such entries, or -1 if they cannot be read. */
int64_t db_actions_count(const char *verb, const char *outcome, bool dry_run);

/* Visits the entries up to the id `latest`, the latest first. */
void db_actions_each(int64_t latest, action_visitor *visit, void *context);

/* Visits the entries that name this node, the latest first. So that it is quick, it searches lists
 * of several nodes only as far back as half a million names. */
void db_node_actions_each(const char *node, action_visitor *visit, void *context);

/* Visits the entries after the time `since` that have either verb, the oldest first. */
void db_actions_each_with_verb(const char *verb, const char *other_verb, int64_t since,
                               action_visitor *visit, void *context);

/* Whether any entry has not been announced to admins yet. */
bool db_actions_any_unannounced(void);

/* Visits at most `most` of those, the oldest first, and marks each as announced until `visit`
 * returns false. */
void db_actions_announce(int64_t most, action_visitor *visit, void *context);

/* Whether the same action on the same nodes had failed in the `period` before this entry. */
bool db_action_failed_before(const struct action_record *action, int64_t period);
