/* Reads sys/devices/system/node. */
#include "procfs/numa.h"

#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "procfs/procfile.h"

#define FOLDER "sys/devices/system/node"

/* POWER9 numbers its GPUs' nodes downwards from 255. */
#define FIRST_GPU_NODE 248

static int compare_nodes(const void *a, const void *b)
{
    int64_t x = ((const struct numa_node *)a)->id, y = ((const struct numa_node *)b)->id;
    return (x > y) - (x < y);
}

void numa_nodes_read(struct file_cache *cache, int root, struct numa_nodes *nodes)
{
    auto_closedir DIR *folder = dir_open(root, FOLDER);
    auto_buf struct buf text = {0};
    for (struct dirent *entry; folder && (entry = dir_next(folder));) {
        struct numa_node node;
        char path[80], cpus[8];
        const char *id = text_after(entry->d_name, "node");
        if (!id || text_parse_number(id, &node.id) < 0)
            continue;
        snprintf(path, sizeof path, FOLDER "/%.32s/meminfo", entry->d_name);
        if (file_cache_read(cache, root, path, MAX_KERNEL_FILE_BYTES, &text) < 0)
            continue;
        const char *at = text_after(strstr(buf_text(&text), "MemTotal:"), "MemTotal:");
        if (!at || !strstr(at, "kB") || !procfile_take_number(&at, &node.bytes))
            continue;
        snprintf(path, sizeof path, FOLDER "/%.32s/cpulist", entry->d_name);
        node.has_cpus = file_cache_read_line(cache, root, path, cpus, sizeof cpus) == 0
                            ? *cpus != '\0'
                            : node.id < FIRST_GPU_NODE;
        struct numa_node *slot = array_push(nodes);
        if (slot)
            *slot = node;
    }
    array_sort(nodes, compare_nodes);
}
