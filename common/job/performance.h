/* Where a step's time and resources went, as a pure function of its nodes' reports. It states what
 * was measured, and makes no finding. */
#pragma once

#include "job/straggler.h"
#include "proto/reply_performance.h"
#include "proto/step_report.h"

/* The most cells in the heat map of a summary. */
#define MAX_WAITING_CELLS 512

/* Returns the summary, which the caller frees. It has no lines if the step is too short to tell.
 * `world` has the timing of its ranks, and may be empty. */
struct performance performance_summarize(const struct step_reports *reports,
                                         const struct node_timings *world);

/* Appends those of the reports' timing summaries that are of the world with this name. */
void performance_add_timings(const struct step_reports *reports, const char *name,
                             struct node_timings *world);

/* The name of the latest world that was timed in the step, or NULL. */
const char *performance_world(const struct step_reports *reports);

/* Writes a summary's lines as --rollcall-report shows them, or nothing if it has none. */
void performance_render(const struct performance *summary, const char *step, struct buf *out);
