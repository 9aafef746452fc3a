/* A machine's layout, taken from hwloc once and kept as plain arrays. CPUs have the kernel's
 * numbers. Cores are in hwloc's logical order. */
#pragma once

#include "base/ranges.h"

/* A physical core and its hardware threads. */
struct core {
    struct ranges cpus;
    int package; /* counted from 0 */
    int domain;  /* -1 if it has no memory near it */
};

/* CPUs with the same nearest memory. It has several NUMA nodes if that memory is of several kinds.
 */
struct domain {
    struct ranges nodes; /* the kernel's numbers */
    int64_t bytes;       /* 0 if unknown */
};

/* The cores and NUMA domains of a node. */
struct machine {
    struct {
        struct core *at;
        size_t count;
    } cores;
    struct {
        struct domain *at;
        size_t count;
    } domains;
    int *core_of; /* by CPU; -1 where there is no such CPU */
    size_t cpu_limit;
};

/* Loads this machine's topology, or the one in an hwloc XML file. */
int machine_load(struct machine *machine, const char *xml_path);

/* Frees the arrays and leaves the machine empty. */
void machine_free(struct machine *machine);

/* Removes from `cpus` those that are not in `allowed`. */
void cpus_keep_only(struct ranges *cpus, const struct ranges *allowed);

/* Adds every CPU of the machine. */
void machine_all_cpus(const struct machine *machine, struct ranges *cpus);

/* Its cores' CPUs as text, such as "0,4/1,5|2,6/3,7" for two packages. The caller frees it. */
char *machine_shape(const struct machine *machine);
