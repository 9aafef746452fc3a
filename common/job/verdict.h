/* The verdict on a whole step, as a pure function of its nodes' step reports. */
#pragma once

#include "binding/layout.h"
#include "job/facts.h"
#include "proto/step_report.h"

/* Appends the step's findings, merged across its nodes, the gravest first. `notes` are what was
 * found from outside the nodes: by srun, or by the hub as the job began. */
void verdict_build(const struct step_reports *reports, const struct findings *notes,
                   const struct node_lookup *lookup, struct findings *out);

/* Appends a sentence for each cause that the checks have ruled out. */
void verdict_ruled_out(const struct step_reports *reports, const struct findings *found,
                       struct names *out);

/* The step's state: "running", "completed", "failed", or "killed" by a signal that is no crash. */
const char *verdict_state(const struct step_reports *reports, const struct findings *found);

/* Whether every node has reported the result of its launch, or has ended. */
bool verdict_launch_is_in(const struct step_reports *reports);

/* Whether every node has reported the step's end. */
bool verdict_has_ended(const struct step_reports *reports);

/* Whether the step is large and its launch has failed on every node. It then counts as ended, since
 * the final reports add nothing and are slow to arrive. */
bool verdict_starts_nowhere(const struct step_reports *reports);

/* Whether some nodes have reported a start or an end that others have not yet. */
bool verdict_is_changing(const struct step_reports *reports);

/* Whether a finding is shown to a user who has not asked. Hangs are delivered when they are found.
 */
bool verdict_is_news(const struct finding *finding);

/* Adds the step's nodes to a list of layouts, and their placements to `summary`. */
void verdict_add_layouts(const struct step_reports *reports, const struct node_lookup *lookup,
                         struct layouts *layouts, struct placement_summary *summary);

/* Writes the lines that --rollcall-report adds to the findings that are shown anyway. */
void verdict_report(const struct step_reports *reports, const struct node_lookup *lookup,
                    const struct findings *found, struct buf *out);
