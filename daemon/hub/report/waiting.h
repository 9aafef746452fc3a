/* The report's first section: what will stay as it is until a person acts. */
#pragma once

#include "hub/report/downtime.h"

/* Fills in report->waiting, the most urgent first, and report->returning. */
void waiting_find(const struct report_facts *facts, struct node_downtimes *downtimes,
                  struct cluster_report *report);
