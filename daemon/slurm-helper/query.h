/* Reads from slurmctld. If that fails, these print why and end the program. */
#pragma once

#include <slurm/slurm.h>

#include "proto/slurm.h"

/* Loads all nodes. NULL if none has changed since `known`. Valid until the next call. */
const node_info_msg_t *query_nodes(time_t known);

/* Loads one node. Valid until the next call. */
const node_info_t *query_node(char *name);

/* Whether ReturnToService is 1 or 2. */
bool query_returns_to_service(void);

/* Fills in the parts of the view that have changed since the request's versions. */
void query_view(const struct slurm_request *request, struct slurm_reply *reply);

/* Appends a job's record, if Slurm has the job. */
void query_job(uint32_t id, struct slurm_job_records *jobs);
