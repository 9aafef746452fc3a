/* Finds what a finished job left on a GPU: a process, or memory that no process holds.
 *
 * A user's process only warns. Memory without a process fails the node once it has lasted, and only
 * if no user could be holding it.
 */
#pragma once

#include "health/check.h"
#include "health/gpu_finding.h"

/* Who holds a GPU, apart from running jobs and the system's services. */
enum gpu_holder_kind {
    GPU_HOLDER_NONE,
    GPU_HOLDER_STRAY,   /* a process of a job that has ended */
    GPU_HOLDER_USER,    /* another process of a user, while no job runs */
    GPU_HOLDER_UNCLEAR, /* no process that the driver lists, but a user could be the cause */
    GPU_HOLDER_DRIVER   /* no process, and no user could be the cause */
};

/* One GPU's history. Start it as {0}. It owns nothing. */
struct gpu_leftover {
    enum gpu_holder_kind kind;
    struct process process; /* for a stray or a user's process */
    int64_t job;            /* for a stray */
    int64_t since;          /* when it became of this kind */
    int64_t scan_due;       /* when to scan the processes, if no other check does */
    bool reported;          /* it has lasted long enough to report */
};

/* Updates the history, and adds gpu.leftover if due. A scan of the processes is costly, so list
 * the calling check after `processes`, whose scan this shares. */
void gpu_leftover_judge(struct check_pass *pass, const struct gpu *gpu,
                        struct gpu_leftover *history, struct findings *out);
