/* Are the program and its libraries the same build on every node? */
#pragma once

#include "proto/step_report.h"

/* Appends launch.differs, for the nodes in the minority. */
void build_ids_judge(const struct step_reports *reports, struct findings *out);

/* A digest of a report's build ids, or 0 if it has none. */
int64_t build_ids_digest(const struct step_report *report);
