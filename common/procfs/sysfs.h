/* Small facts from /sys. */
#pragma once

#include "base/ranges.h"
#include "procfs/file_cache.h"

/* Keeps sums and products of the numbers far from overflow. */
#define MAX_SYSFS_NUMBER (INT64_C(1) << 40)

/* The number that is all of `line`, or -1 for anything else, such as "N/A". */
int64_t sysfs_parse_number(const char *line);

/* The one number in a file, or -1. `dir` is as for openat. */
PRINTF(2) int64_t sysfs_number(int dir, const char *path, ...);

/* Whether this entry of sys/class/net, which `folder` is, is a physical Ethernet port or a bond. */
bool sysfs_is_wired_ethernet(int folder, const char *name);

/* Fills an empty set with the online CPUs, and returns their number, or -1. `root` holds sys/. */
int64_t sysfs_online_cpus(struct file_cache *cache, int root, struct ranges *cpus);

struct cpu_topology {
    int64_t sockets, cores;
};

/* Counts the sockets and cores of these CPUs. Both are -1 if they cannot be counted. */
struct cpu_topology sysfs_cpu_topology(int root, const struct ranges *cpus);

/* The number of PCI devices that a GPU driver has bound. `root` holds sys/. */
int64_t sysfs_count_gpus(int root);
