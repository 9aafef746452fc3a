/* A running job's nodes and steps, parsed from scontrol's output. */
#pragma once

#include "base/hostlist.h"

/* What Slurm shares out among steps. Memory is in bytes. */
enum resource { RESOURCE_CPUS, RESOURCE_MEMORY, RESOURCE_GPUS, RESOURCE_COUNT };

/* The job's share of one node. */
struct job_node {
    char *name;
    int64_t has[RESOURCE_COUNT];
};

/* A step that srun has asked for. Batch, extern and interactive steps hold nothing, and are not
 * listed. */
struct job_step {
    int64_t id; /* -1 while it is pending */
    char *srun; /* HOST:PID */
    char *nodes;
    int64_t holds[RESOURCE_COUNT]; /* on all its nodes together */
};

/* Start it as {0}. */
struct job_view {
    char *name; /* as in its steps' ids: 123, or 120_3 in an array */
    /* Whether the nodes' shares add up to the job's total. scontrol cuts long lists of CPUs. */
    bool known[RESOURCE_COUNT];
    int64_t gpus_per_node; /* what a step gets that asks for no GRES */
    struct {
        struct job_node *at; /* sorted by name */
        size_t count;
    } nodes;
    struct {
        struct job_step *at;
        size_t count;
    } steps;
};

/* Reads the output of `scontrol --details show job`, once. -ENOENT if `job` is not in it. */
int job_view_read_job(struct job_view *view, int64_t job, const char *text);

/* Replaces the steps with those in the output of `scontrol show step`; with none when out of
 * memory. */
void job_view_read_steps(struct job_view *view, const char *text);

/* The job's node of this name, or NULL. */
const struct job_node *job_view_find_node(const struct job_view *view, const char *name);

/* Frees what the view holds. */
void job_view_free(struct job_view *view);

/* The GPUs in a list of GRES, such as "gpu:a100:2,nic:1" or "gres/gpu:2". */
int64_t gres_count_gpus(const char *list);
