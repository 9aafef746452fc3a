/* A machine's layout, taken from hwloc once and kept as plain arrays. CPUs have the kernel's
 * numbers. Cores are in hwloc's logical order, which is also the order of Slurm's core numbers. */
#pragma once

#include "base/ranges.h"

struct core {
    struct ranges cpus;
};

struct machine {
    struct {
        struct core *at;
        size_t count;
    } cores;
    int *core_of; /* by CPU; -1 where there is no such CPU */
    size_t cpu_limit;
};

/* This machine, or the one in an hwloc XML file. */
int machine_load(struct machine *machine, const char *xml_path);
void machine_free(struct machine *machine);

/* The CPUs of a list of Slurm's abstract core numbers. */
int machine_cpus_of_cores(const struct machine *machine, const char *cores, struct ranges *cpus);
