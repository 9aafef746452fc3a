/* Finds the nodes and modules that are in more failed jobs than chance allows. It is a pure
 * function of the jobs' outcomes. */
#pragma once

#include "hub/policy/cluster.h"

/* A job has full weight up to this age, and then its weight decays. */
#define EVIDENCE_FRESH (14 * DAY)
#define EVIDENCE_HALF_LIFE (7 * DAY)

/* How one run of a job ended. */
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

/* A node or module that is named, and the evidence. */
struct suspect {
    size_t module; /* NO_MODULE for nodes */
    struct indexes
        nodes; /* the module's; or one node, and those that are indistinguishable from it */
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

/* Appends the suspects. Jobs that began before a repair of one of their nodes are ignored. */
void suspects_find(const struct outcomes *outcomes, const struct cluster *cluster, int64_t now,
                   struct suspects *out);

/* Appends a finding for each. It names no user or program; only its evidence "jobs" is private. */
void suspects_describe(const struct suspects *suspects, const struct cluster *cluster,
                       struct findings *out);

/* Frees the suspects. */
void suspects_free(struct suspects *suspects);

/* Frees the outcomes. */
void outcomes_free(struct outcomes *outcomes);
