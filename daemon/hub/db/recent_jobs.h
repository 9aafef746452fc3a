/* The list of the latest jobs. */
#pragma once

#include "base/base.h"

#define MAX_RECENT_JOBS 100

/* A job in the list. Its program and nodes are those of its latest srun or mpirun. */
struct recent_job {
    int64_t job, uid, started;
    bool troubled, has_report;
    char program[256], nodes[256]; /* only if `has_report` */
};

/* Fills `jobs`, the latest first, and returns their number. `uid` is -1 for all users. */
size_t db_recent_jobs(int64_t uid, bool only_troubled, struct recent_job jobs[MAX_RECENT_JOBS]);
