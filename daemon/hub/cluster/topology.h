/* The chassis and switches above the modules. */
#pragma once

#include "hub/policy/cluster.h"

/* Starts the module. `changed` is called when Slurm's topology has changed. */
void topology_open(void (*changed)(void));

/* Asks Slurm now, and from time to time after, if the config says so. */
void topology_refresh(void);

/* Adds the levels to a cluster that has its modules. */
void topology_apply(struct cluster *cluster);

/* Adds findings for levels that cannot be read or used. */
void topology_findings(struct findings *out);

/* Stops the module. */
void topology_close(void);
