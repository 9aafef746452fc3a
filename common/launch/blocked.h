/* Decides whether a nested srun waits for resources that the steps it runs in hold.
 *
 * Slurm starts a step once enough of the job's CPUs, memory and GRES are free of other steps, but
 * does not say which of them a pending step lacks. Two arguments show that ancestors are the cause:
 * the request does not fit beside the ancestors alone, or it is pending while no other step runs.
 */
#pragma once

#include "finding/finding.h"
#include "launch/jobview.h"

#define BLOCKED_CODE CODE_LAUNCH_STEP_BLOCKED

/* A step in which an srun runs, directly or through other steps. */
struct ancestor {
    int64_t id;
    bool overlaps;     /* its resources are not counted as used */
    bool holds_memory; /* it asked for memory; otherwise it shares all of the job's */
    bool background;   /* its own parent may end without waiting for it */
};

/* The parent comes first. The owner frees `at`. */
struct ancestors {
    struct ancestor *at;
    size_t count;
};

/* Appends the letters that stand for an ancestor's flags. There is always at least one. */
void ancestor_write_flags(const struct ancestor *ancestor, struct buf *out);

/* Appends the ancestors in a list of ID and flags, such as "3sm,0s". Leaves none when out of
 * memory. */
void ancestors_parse(struct ancestors *ancestors, const char *list);

/* Lower bounds on what an srun asks for. */
struct step_request {
    const char *srun; /* HOST:PID */
    int64_t tasks, cpus_per_task, nodes;
    bool whole;                              /* it needs nodes on which no other step has CPUs */
    int64_t memory_per_node, memory_per_cpu; /* in bytes */
    int64_t gpus_per_node;                   /* -1 for the job's own */
    bool reserves_ports;                     /* other jobs can hold those */
    const char *nodelist, *exclude;          /* NULL if not given */
};

enum blocked_state {
    BLOCKED_NO,     /* it may start when other steps end, or has started */
    BLOCKED_LIKELY, /* only ancestors run; but another step may have only just ended */
    BLOCKED_YES,
};

/* The outcome of blocked_judge. */
struct blockage {
    enum blocked_state state;
    int64_t holder;       /* the nearest ancestor that holds resources */
    const char *resource; /* "CPUs", "memory", "GPUs" or "resources" */
};

/* Judges one view of the job. `before` is the state that the previous view gave. */
struct blockage blocked_judge(const struct job_view *job, const struct ancestors *ancestors,
                              const struct step_request *request, enum blocked_state before);

/* Adds the finding for an srun (HOST:PID) that waits for a resource of the step named `holder`.
 * It is a `fail` if that step in turn waits for the srun, and otherwise `info`. */
void blocked_explain(const char *srun, const char *resource, const char *holder, bool deadlock,
                     struct findings *out);

/* Whether a step's stored finding gives way to news from `srun`. `news` is NULL if that srun's step
 * has started. Each step keeps one finding, so that many ranks' sruns are reported once. */
bool blocked_is_replaced(const struct finding *stored, const char *srun,
                         const struct finding *news);
