/* An ELF file does not record -march=native, so SIGILL is explained afterwards, by the CPUs. */
#pragma once

#include "job/facts.h"
#include "proto/step_report.h"

struct cpu {
    char model[96];
    char flags[1024]; /* those that name instructions, separated by spaces */
};

/* From the start of /proc/cpuinfo: all of it can take seconds on a large machine. */
void cpu_read(struct cpu *cpu, int root);
void cpu_parse(struct cpu *cpu, const char *cpuinfo);

/* Advises on what the CPUs of `failing` lack and the step's other nodes all have. False if nothing.
 */
bool cpu_explain(const struct step_reports *reports, struct names *failing,
                 const struct node_lookup *around, struct finding *finding);
