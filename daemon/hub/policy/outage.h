/* Outages: the site-wide faults, silent modules and `hub.cut-off` that drain nothing, and that
 * admins are notified of once when they begin and once when they end.
 *
 * An outage begins when its finding has lasted for a moment, and ends when it has been gone for the
 * hold time while its nodes are heard. A finding that flaps is therefore one outage.
 */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

/* The verbs of the two entries in the history. */
#define OUTAGE_BEGAN "outage"
#define OUTAGE_ENDED "recovery"

/* One outage, or a finding that may become one. */
struct outage {
    struct findings evidence; /* one finding: the latest until it is recorded, and then that one */
    bool recorded;            /* its beginning is in the history */
    int64_t present_for;      /* how long the finding has lasted without a break */
    int64_t absent_for;       /* how long it has been known to be gone without a break */
};

/* The current outages. Start it as {0}. */
struct outages {
    struct outage *at;
    size_t count;
};

/* Takes the cluster's findings, `elapsed` after the previous call. Others than outages' are
 * ignored. */
void outages_update(struct outages *outages, const struct cluster *cluster,
                    const struct findings *findings, int64_t elapsed);

/* OUTAGE_BEGAN or OUTAGE_ENDED if that entry is due, or else NULL. */
const char *outage_due(const struct outage *outage, const struct config *config);

/* Notes an entry that is in the history, whether just written or read back after a restart. It may
 * move or remove items of `outages`; `finding` may be one of theirs. */
void outages_record(struct outages *outages, const char *verb, const struct finding *finding);

/* Frees the list and leaves it empty. */
void outages_free(struct outages *outages);
