/* An ELF file does not record -march=native, so SIGILL is explained afterwards, by the CPUs. */
#pragma once

#include "job/facts.h"
#include "proto/step_report.h"

/* A node's kind of CPU. */
struct cpu {
    char model[96];
    char flags[1024]; /* those that name instructions, separated by spaces */
};

/* Reads only the start of /proc/cpuinfo, since all of it can take seconds on a large machine. */
void cpu_read(struct cpu *cpu, int root);

/* Adds to the finding the instruction sets that the `failing` nodes lack and all others have. False
 * if there are none. */
bool cpu_explain(const struct step_reports *reports, struct names *failing,
                 const struct node_lookup *lookup, struct finding *finding);
