/* A cluster, its Slurm and a clock, with the draining policy in the loop as the hub has it.
 * Nodes are n1, n2, ... in modules m1, m2, ...; every `nodes` is a hostlist. */
#pragma once

#include "hub/policy/policy.h"
#include "support.h"

#define SIM_MAX_NODES 256
#define ALL NULL

#define BIGPHYS "bigphys.fragmented"
#define LINK "fabric.link"
#define MEMORY "memory.low"

extern struct simulation {
    struct cluster cluster;
    int64_t now;
    char reasons[SIM_MAX_NODES][256]; /* Slurm's; empty for a node in service */
    bool unreachable[SIM_MAX_NODES];  /* its heartbeats do not arrive, even if it is `current` */
    struct plan plan;                 /* of the latest round */
    size_t done[COUNT(verb_names)];   /* how many nodes each verb has been applied to */
} sim;

/* Turns draining on. A module size of 0 leaves the nodes in no module. */
void sim_start(size_t nodes, size_t module_size);
void sim_partition(const char *name, const char *nodes);
struct node *sim_node(const char *name);

/* The array lasts until the next call. */
const struct indexes *sim_select(const char *nodes);
#define sim_each(item, hostlist)                                                                   \
    array_each (item##_index, sim_select(hostlist))                                                \
        for (__auto_type(item) = &sim.cluster.nodes.at[*item##_index]; (item); (item) = NULL)

/* What the daemons report. */
void sim_report(const char *nodes, const char *code, enum severity severity, enum blame blame,
                const char *subject);
void sim_fail(const char *nodes, const char *code);
void sim_fix(const char *nodes, const char *code);

/* What an admin does with scontrol. */
void sim_scontrol_drain(const char *nodes, const char *reason);
void sim_scontrol_resume(const char *nodes);

/* What an admin does with the rollcall command. */
void sim_command(enum verb verb, const char *nodes);

/* Sets the clock forward or back under a running hub. */
void sim_step_clock(int64_t step);

/* The hub starts again, with what it had stored and a clock that differs by `step`. */
void sim_restart(int64_t step);

/* One round, which fails the test if it breaks a rule that always holds. */
void sim_round(void);

/* Rounds come each second at first, and further apart as time passes. */
void sim_run(int64_t duration);

/* The time within which a fault must be drained, less the daemon's share. */
void sim_settle(void);

const char *sim_drained(void);
const char *sim_reason(const char *node);

#define assert_drained(nodes) assert_string_equal(sim_drained(), nodes)
