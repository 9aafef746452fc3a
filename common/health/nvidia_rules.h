/* The verdicts on an NVIDIA GPU that the driver can reach: a pure function of the facts, the GPU's
 * history and the time of the reading. */
#pragma once

#include "health/gpu_finding.h"

/* A condition that counts only when it lasts. */
struct lasting {
    int64_t level; /* the time with it, less the time without it */
    bool reached;  /* it has lasted, and the level has not been back to 0 since */
};

/* What the rules remember of one GPU. Start it as {0}. */
struct nvidia_history {
    int64_t read_at; /* of the last reading that was judged */
    struct lasting slowdown, thermal, joining, links_down;
    int64_t slowdown_reasons;   /* of the latest hardware slowdown */
    bool slowed_under_load;     /* it lasted when the GPU was last under load */
    int64_t failed_link_errors; /* an hour's NVLink errors, if they were too many; or 0 */
    int64_t most_links;         /* the most NVLinks that were up together */
    int64_t mig_gpus;           /* how many of the node's GPUs were in MIG mode then */
};

/* What the rules need beside the GPU's own facts. */
struct nvidia_context {
    const struct gpu_facts *facts;
    bool one_shot; /* there is no history, so nothing can be shown to last */
    bool booting;  /* links and the fabric may still be coming up */
    /* The growth of the GPU's counters within the last hour. */
    int64_t recent_corrected, recent_link_errors;
};

/* Updates the history, and adds the GPU's findings, the most decisive first. */
void nvidia_judge(const struct gpu *gpu, const struct nvidia_context *context,
                  struct nvidia_history *history, struct findings *out);
