/* Keeps the readings of many GPUs small, on the wire and in the hub.
 *
 * Trends and metrics use one summary for each quantity, such as the hottest GPU's temperature. Each
 * GPU's own values travel as one text, which the hub unpacks only to show that node.
 */
#pragma once

#include "proto/report.h"

/* Moves the readings named "gpuN/NAME" into `gpu_table`, and appends their summaries. */
void gpu_readings_pack(struct node_readings *readings);

/* Appends the readings in a table under their own names. It skips what is invalid. */
void gpu_readings_unpack(const char *table, struct node_readings *readings);
