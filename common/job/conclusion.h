/* What `rollcall why` may say of a job when it has no finding: an all-clear only on evidence. */
#pragma once

#include "proto/reply_why.h"
#include "proto/step_report.h"

/* What is known of one step, from the strongest grounds for an all-clear to the weakest. */
enum grounds {
    GROUNDS_HEALTHY,     /* it completed, or all its ranks are making MPI calls */
    GROUNDS_KILLED,      /* it was cancelled, or hit its time limit */
    GROUNDS_BUSY,        /* it runs, and its processes use CPU time or do I/O */
    GROUNDS_IDLE,        /* it runs, and some of its processes do neither */
    GROUNDS_NOT_SEEN,    /* it runs, and some node has not shown its processes */
    GROUNDS_UNEXPLAINED, /* it failed */
};

/* `state` is verdict_state's. `activity` is the step's list from observations_describe, or NULL if
 * not all of its nodes have answered. */
enum grounds conclusion_grounds(const char *state, const struct activities *activity);

/* The closing sentence for a job whose weakest grounds are these. The caller frees it. */
char *conclusion_text(enum grounds grounds, const char *job);

/* Why some of the step's ranks have no tracker's page. NULL if they all have one, or if the step
 * has ended with no sign of MPI. The caller frees it. */
char *conclusion_unwatched(const struct step_reports *reports, bool running, bool tracker_on);
