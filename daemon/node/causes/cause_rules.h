/* Decides what slows a rank, and whether its job brought that about. A pure function of facts. */
#pragma once

#include "gpu/facts.h"
#include "node/causes/cause_facts.h"
#include "proto/slow_cause.h"

/* The node, as one measurement found it. */
struct cause_node {
    const struct cause_facts *facts;
    const struct findings *health; /* the checks' current findings */
    const struct gpu_facts *gpus;
};

/* The rank to judge, and its job. */
struct cause_subject {
    int pid;
    uint32_t number;
    const char *world;
    int64_t job, uid;
    int64_t memory_limit, memory_used; /* the job's on this node; the latter includes swap */
    bool has_remote_peers;
    bool chose_frequency; /* with --cpu-freq */
};

/* Adds the rank to the list's cause of the same kind and world, or appends one. */
void cause_rules_judge(const struct cause_node *node, const struct cause_subject *subject,
                       struct slow_causes *out);
