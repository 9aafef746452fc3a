/* Where a step's time and resources went, as a pure function of its nodes' reports. It states what
 * was measured, and makes no finding. */
#pragma once

#include "job/straggler.h"
#include "proto/step_report.h"

/* The most cells in the heat map of a summary. */
#define MAX_WAITING_CELLS 512

/* Returns the `performance` object that docs/openapi.yaml describes, with its `lines` of text; or
 * NULL if the step is too short to tell. `world` has the timing of its ranks, and may be empty. */
json_object *performance_summarize(const struct step_reports *reports,
                                   const struct node_timings *world);

/* Appends those of the reports' timing summaries that are of the world with this name. */
void performance_add_timings(const struct step_reports *reports, const char *name,
                             struct node_timings *world);

/* The name of the latest world that was timed in the step, or NULL. */
const char *performance_world(const struct step_reports *reports);

/* Writes a summary's lines as --rollcall-report shows them, or nothing if it has none. */
void performance_render(json_object *summary, const char *step, struct buf *out);
