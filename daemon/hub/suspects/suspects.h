/* Which nodes and modules are in more failed jobs than chance allows: a pure function of the jobs'
 * outcomes. docs/suspects.md has the model.
 *
 *   chance   how likely each job was to fail wherever it ran
 *   search   which places explain the failures beyond that
 *   words    the findings
 */
#pragma once

#include "hub/policy/cluster.h"

/* A job counts in full while it is fresh, and then fades. */
#define EVIDENCE_FRESH (14 * DAY)
#define EVIDENCE_HALF_LIFE (7 * DAY)

struct outcome {
    int64_t job, uid, started;
    int64_t array;    /* 0 outside an array */
    uint64_t program; /* a digest of its name */
    bool failed;
    struct indexes nodes; /* in the cluster, each once */
};

/* The latest first. Owns each one's nodes. */
struct outcomes {
    struct outcome *at;
    size_t count;
};

struct suspect {
    size_t module;        /* NO_MODULE for nodes */
    struct indexes nodes; /* the module's; or one node, and those that cannot be told from it */
    /* Of its jobs from `since` on, with an array as one. */
    double jobs, failed, expected;
    size_t users; /* whose jobs failed */
    int64_t since;
    double strength;     /* the natural logarithm of the likelihood ratio */
    int64_t examples[5]; /* the latest jobs that failed; 0 past the last */
};

/* The strongest first. */
struct suspects {
    struct suspect *at;
    size_t count;
};

/* Jobs that began before a repair of one of their nodes are passed over. */
int suspects_find(const struct outcomes *outcomes, const struct cluster *cluster, int64_t now,
                  struct suspects *out);

/* A finding names no user or program. Only its evidence "jobs" is not for everyone. */
void suspects_describe(const struct suspects *suspects, const struct cluster *cluster,
                       struct findings *out);
void suspects_free(struct suspects *suspects);
void outcomes_free(struct outcomes *outcomes);
