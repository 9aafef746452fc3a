/* A node's evidence of why some of its ranks may be slow. It is no finding: it counts only if the
 * other ranks wait for these (job/slow_blame.h). */
#pragma once

#include "proto/codec.h"

/* The most causes in one step report. */
#define MAX_SLOW_CAUSES 32

/* What slows the ranks. A name from a later release gives CAUSE_OTHER. */
enum slow_cause_kind {
    CAUSE_OTHER,
    CAUSE_COMPETITOR,
    CAUSE_THROTTLING,
    CAUSE_LOW_CLOCK,
    CAUSE_SWAP,
    CAUSE_IO_WAIT,
    CAUSE_LINK,
    CAUSE_GPU,
    CAUSE_KINDS
};

/* One cause, for the ranks of one world on one node. */
struct slow_cause {
    enum slow_cause_kind kind;
    char *world;
    struct ranges ranks;
    bool outside;    /* the job did not bring it about */
    int64_t percent; /* of the ranks' time that it takes; 0 if that cannot be measured */
    char *text;      /* a clause that the job's owner may read */
    int64_t since;
    int64_t until;       /* 0 while it lasts, or if it lasted until the ranks ended */
    bool by_user;        /* it is an ordinary user's process, and so no evidence against the node */
    bool oversubscribed; /* more than the competitor keeps one of these ranks from its CPU */
};

/* A list of causes. */
struct slow_causes {
    struct slow_cause *at;
    size_t count;
};

/* The public names of the kinds, by value. */
extern const char *const slow_cause_names[CAUSE_KINDS];

/* The table of a cause. */
extern const struct schema slow_cause_schema;

/* Whether a cause outside the job still lasts. */
bool slow_causes_outside(const struct slow_causes *causes);

/* Frees the list, and empties it. */
void slow_causes_free(struct slow_causes *causes);
