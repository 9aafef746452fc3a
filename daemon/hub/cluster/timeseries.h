/* The nodes' readings over time. */
#pragma once

#include "hub/cluster/series.h"
#include "hub/policy/cluster.h"

/* Starts saving them from time to time. */
void timeseries_open(void);

/* Adds the node's latest readings. */
void timeseries_add(const struct node *node);

/* The node's series, without expired points. */
const struct series *timeseries_get(const struct node *node);

/* Saves all that is unsaved. */
void timeseries_save(void);

/* Stops the module. */
void timeseries_close(void);
