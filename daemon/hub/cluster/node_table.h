/* The cluster's nodes, modules and partitions, as Slurm and the config give them. */
#pragma once

#include "hub/policy/cluster.h"
#include "job/facts.h"

/* The cluster. Its address never changes, but those of its nodes do with each update. */
struct cluster *node_table(void);

/* Makes the table match Slurm's view and the config. */
void node_table_update(void);

/* How many nodes have been added since Slurm's first view. */
int64_t node_table_join_count(void);

/* Frees all nodes and their sessions. */
void node_table_close(void);

/* A node by its NodeName or host name, or NULL. */
struct node *node_table_find(const char *name);

/* Whether a hostlist names any of the nodes, which are in rising order. */
bool node_table_names_any(const char *hostlist, const struct indexes *nodes);

/* The name of the node's module, or NULL. */
const char *node_table_module(const struct node *node);

/* The table, for code that judges jobs. */
struct node_lookup node_table_lookup(void);

/* The wall clock, for the policy. If the clock has stepped, the nodes' times are moved first. */
int64_t policy_time(void);
