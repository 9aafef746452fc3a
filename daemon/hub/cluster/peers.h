/* Finds outliers: compares nodes of one kind, and every node's clock.
 *
 * A few nodes with less than the rest of their kind are odd; many are another kind that nobody has
 * named. A few with another version are odd; many are an upgrade under way, which is only noted.
 * Each trait gives at most one finding of each severity, and none is ever a fault.
 */
#pragma once

#include "finding/finding.h"
#include "health/inventory.h"
#include "proto/report.h"

/* The bit, after the traits', of a clock that is off. */
#define ODD_CLOCK INVENTORY_COUNT

/* One node's traits. It borrows its texts. */
struct peer {
    const char *name;
    uint64_t kind;
    uint64_t gpu_model; /* a hash; the GPUs' traits are compared only where it is equal too */
    int64_t values[INVENTORY_COUNT]; /* -1 if unknown; for a version, a hash */
    const char *versions[INVENTORY_COUNT];
    int64_t clock_offset;

    /* peers_compare sets these. The masks have a bit for each trait. */
    unsigned odd, differs;
    const struct peer *usual[INVENTORY_COUNT + 1];
};

/* Reads a health report. `build` is a hash of whatever else distinguishes kinds. */
void peer_read(struct peer *peer, const char *name, uint64_t build,
               const struct health_report *health);

/* Takes O(n log n). It passes over peers without a name. */
void peers_compare(struct peer *peers, size_t count);

/* Appends the findings about these peers, with their place. */
void peers_describe(const struct peer *const *peers, size_t count, struct findings *out);
