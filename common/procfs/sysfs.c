/* Small facts from /sys. */
#include "procfs/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <net/if_arp.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

#define CPU_FOLDER "sys/devices/system/cpu"

int64_t sysfs_parse_number(const char *line)
{
    int64_t number;
    return text_parse_number(line, &number) == 0 && number < MAX_SYSFS_NUMBER ? number : -1;
}

int64_t sysfs_number(int dir, const char *path, ...)
{
    char file[PATH_MAX], line[32];
    va_list arguments;
    va_start(arguments, path);
    vsnprintf(file, sizeof file, path, arguments);
    va_end(arguments);
    return file_read_line(dir, file, line, sizeof line) < 0 ? -1 : sysfs_parse_number(line);
}

/* Virtual links are left out, because containers and users create and delete them. */
bool sysfs_is_wired_ethernet(int folder, const char *name)
{
    char path[512] = "";
    if (readlinkat(folder, name, path, sizeof path - 1) > 0 && strstr(path, "/virtual/")) {
        snprintf(path, sizeof path, "%s/bonding", name);
        if (faccessat(folder, path, F_OK, 0) < 0)
            return false;
    }
    int64_t type = sysfs_number(folder, "%s/type", name);
    snprintf(path, sizeof path, "%s/wireless", name);
    return (type < 0 || type == ARPHRD_ETHER) && faccessat(folder, path, F_OK, 0) < 0;
}

int64_t sysfs_online_cpus(struct file_cache *cache, int root, struct ranges *cpus)
{
    auto_buf struct buf text = {0};
    if (file_cache_read(cache, root, CPU_FOLDER "/online", MAX_KERNEL_FILE_BYTES, &text) < 0 ||
        !text.length)
        return -1;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    if (ranges_parse(cpus, text.data) < 0)
        ranges_free(cpus);
    return cpus->count ? (int64_t)ranges_size(cpus) : -1;
}

/* Reads the first number of a topology file. A package id may be -1. */
static bool read_topology(int root, uint32_t cpu, const char *name, uint32_t *first)
{
    char path[96], line[64];
    snprintf(path, sizeof path, CPU_FOLDER "/cpu%u/topology/%s", cpu, name);
    bool readable = file_read_line(root, path, line, sizeof line) == 0 && *line;
    *first = (uint32_t)strtol(line, NULL, 10) & INT32_MAX;
    return readable;
}

struct cpu_topology sysfs_cpu_topology(int root, const struct ranges *cpus)
{
    const struct cpu_topology unknown = {-1, -1};
    auto_ranges struct ranges sockets = {0};
    int64_t cores = 0;
    for (uint32_t cpu = 0, socket, sibling; cpu < MAX_CPUS; cpu++) {
        if (!ranges_has(cpus, cpu))
            continue;
        if (!read_topology(root, cpu, "physical_package_id", &socket) ||
            !read_topology(root, cpu, "thread_siblings_list", &sibling) ||
            ranges_add(&sockets, socket, socket) < 0)
            return unknown;
        cores += sibling == cpu;
    }
    return sockets.count ? (struct cpu_topology){(int64_t)ranges_size(&sockets), cores} : unknown;
}

/* Counting by driver leaves out GPUs that jobs cannot use, and the BMC's display adapter. */
int64_t sysfs_count_gpus(int root)
{
    static const char *const drivers[] = {"nvidia", "amdgpu", "i915", "xe"};
    int64_t count = 0;
    for (size_t i = 0; i < COUNT(drivers); i++) {
        char path[64];
        snprintf(path, sizeof path, "sys/bus/pci/drivers/%s", drivers[i]);
        auto_closedir DIR *devices = dir_open(root, path);
        for (struct dirent *entry; devices && (entry = dir_next(devices));)
            count += strchr(entry->d_name, ':') != NULL; /* a PCI address */
    }
    return count;
}
