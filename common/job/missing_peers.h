/* Whether a PyTorch program waits for peers that were never started. No I/O. */
#pragma once

#include "job/facts.h"
#include "proto/step_report.h"

/* The fewest nodes that torchrun starts with: N of --nnodes=N, or MIN of
 * MIN:MAX. `words` is its command line and `variables` its environment. */
int64_t missing_peers_least_nodes(const struct message *words, const struct message *variables);

/* Appends launch.idle-nodes if the step's first node has seen a wait that nothing in the job can
 * end. It then removes the findings that would only describe the wait. */
void missing_peers_judge(const struct step_reports *reports, const struct node_lookup *lookup,
                         struct findings *out);
