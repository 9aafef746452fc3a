/* One answer for a whole step, as a pure function of its nodes' parts. */
#pragma once

#include "binding/layout.h"
#include "job/facts.h"
#include "proto/step_report.h"

/* Appends the step's findings, merged across its nodes, the gravest first. `notes` are what was
 * found from outside the nodes: by srun, or by the hub as the job began. */
void verdict_build(const struct step_reports *reports, const struct findings *notes,
                   const struct node_lookup *around, struct findings *out);

/* What was checked and found well, a sentence each. */
void verdict_ruled_out(const struct step_reports *reports, const struct findings *found,
                       struct names *out);

/* How the step stands: "running", "completed", "failed", or "killed" by a signal that is no crash.
 */
const char *verdict_state(const struct step_reports *reports, const struct findings *found);

/* Whether every node has said all that it will about the launch; or has ended. */
bool verdict_launch_is_in(const struct step_reports *reports);
bool verdict_has_ended(const struct step_reports *reports);

/* Whether it is vast, and its launch has failed on every node. It then counts as over: its nodes'
 * ends add nothing, and take a while to come in. */
bool verdict_starts_nowhere(const struct step_reports *reports);

/* Whether some of its nodes have begun or ended, and others have not been heard to. */
bool verdict_is_changing(const struct step_reports *reports);

/* Whether a finding is worth saying to a user who has not asked. Hangs are told as they are found.
 */
bool verdict_is_news(const struct finding *finding);

/* Adds the step's nodes to a list of layouts, and their seats to `summary`. */
void verdict_add_layouts(const struct step_reports *reports, const struct node_lookup *around,
                         json_object *layouts, struct placement_summary *summary);

/* The lines that --rollcall-report prints, besides the findings that are news. */
void verdict_report(const struct step_reports *reports, const struct node_lookup *around,
                    const struct findings *found, struct buf *out);
