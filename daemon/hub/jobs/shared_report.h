/* Saves memory for the reports of a large step, which mostly have the same texts. A report points
 * to the parts of an original that equal its own, and is only read from then on. */
#pragma once

#include "proto/step_report.h"

/* Frees the parts of `report` that `original` has too, and points to the original's instead. The
 * original must outlive the report. */
void shared_report_share(struct step_report *report, const struct step_report *original);

/* Frees what is such a report's own, and zeroes it. */
void shared_report_free(struct step_report *report, const struct step_report *original);
