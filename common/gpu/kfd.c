/* Joins KFD's processes to PCI devices, through its topology. */
#include "gpu/kfd.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "procfs/sysfs.h"

#define KFD "sys/class/kfd/kfd"

struct kfd_node {
    int64_t id;
    char slot[16]; /* its PCI address without the function: "0000:3b:00." */
};

static int64_t property(const char *text, const char *line_start)
{
    const char *at = strstr(text, line_start);
    return at ? strtoll(at + strlen(line_start), NULL, 10) : -1;
}

static void read_nodes(int root, struct kfd_nodes *nodes)
{
    int64_t generation = sysfs_number(root, KFD "/topology/generation_id");
    if (nodes->complete && generation == nodes->generation)
        return;
    kfd_nodes_free(nodes);
    auto_closedir DIR *folder = dir_open(root, KFD "/topology/nodes");
    auto_buf struct buf text = {0};
    *nodes = (struct kfd_nodes){.generation = generation, .complete = folder != NULL};
    for (struct dirent *entry; folder && (entry = dir_next(folder));) {
        char path[64];
        snprintf(path, sizeof path, "%.16s/properties", entry->d_name);
        int64_t id = sysfs_number(dirfd(folder), "%s/gpu_id", entry->d_name);
        if (!id) /* a CPU */
            continue;
        if (id < 0 || file_read(dirfd(folder), path, MAX_KERNEL_FILE_BYTES, &text) < 0) {
            nodes->complete = false;
            continue;
        }
        /* A partition's number is in the bits of the function, or above those of the bus. */
        unsigned location = (unsigned)property(buf_text(&text), "\nlocation_id ");
        unsigned domain = (unsigned)max64(property(buf_text(&text), "\ndomain "), 0);
        struct kfd_node *node = array_push(nodes);
        node->id = id;
        snprintf(node->slot, sizeof node->slot, "%04x:%02x:%02x.", domain, location >> 8 & 0xff,
                 location >> 3 & 0x1f);
    }
}

static struct gpu *gpu_of(const struct kfd_node *node, struct gpu_facts *facts)
{
    array_each (gpu, facts)
        if (text_after(gpu->pci, node->slot))
            return gpu;
    return NULL;
}

/* A process is added for each partition and queue in turn, and listed once. */
static void add_process(struct gpu *gpu, pid_t pid, int64_t bytes)
{
    if (!gpu)
        return;
    size_t count = gpu->processes.count;
    if (count && gpu->processes.at[count - 1].pid == pid) {
        gpu->processes.at[count - 1].memory_bytes += bytes;
        return;
    }
    gpu->process_total++;
    if (count < MAX_GPU_PROCESSES)
        gpu->processes.at[gpu->processes.count++] =
            (struct gpu_process){.pid = pid, .memory_bytes = bytes};
}

/* A process has a vram_ID file for every GPU that it may use. It is on those where it has memory;
 * or, as on an APU, where it has a queue. */
static void read_process(int folder, pid_t pid, const struct kfd_nodes *nodes,
                         struct gpu_facts *facts)
{
    bool has_memory = false;
    array_each (node, nodes) {
        int64_t bytes = sysfs_number(folder, "%d/vram_%lld", pid, (long long)node->id);
        if (bytes > 0)
            add_process(gpu_of(node, facts), pid, bytes);
        has_memory |= bytes > 0;
    }
    char path[32];
    snprintf(path, sizeof path, "%d/queues", pid);
    auto_closedir DIR *queues = has_memory ? NULL : dir_open(folder, path);
    for (struct dirent *entry; queues && (entry = dir_next(queues));) {
        int64_t id = sysfs_number(dirfd(queues), "%s/gpuid", entry->d_name);
        array_each (node, nodes)
            if (node->id == id)
                add_process(gpu_of(node, facts), pid, 0);
    }
}

uint64_t kfd_process_stamp(int root)
{
    uint64_t stamp = 0;
    auto_closedir DIR *folder = dir_open(root, KFD "/proc");
    for (struct dirent *entry; folder && (entry = dir_next(folder));)
        stamp ^= text_hash(TEXT_HASH_START, entry->d_name, strlen(entry->d_name));
    return stamp;
}

void kfd_read_processes(int root, struct kfd_nodes *nodes, struct gpu_facts *facts)
{
    read_nodes(root, nodes);
    auto_closedir DIR *folder = dir_open(root, KFD "/proc");
    array_each (gpu, facts) {
        size_t partitions = 0;
        array_each (node, nodes)
            partitions += text_after(gpu->pci, node->slot) != NULL;
        gpu->mig = partitions ? partitions > 1 : GPU_UNKNOWN;
        gpu->process_total = partitions && folder ? 0 : GPU_UNKNOWN;
        gpu->processes.count = 0;
    }
    int64_t pid;
    for (struct dirent *entry; folder && (entry = dir_next(folder));)
        if (text_parse_number(entry->d_name, &pid) == 0 && pid > 0 && pid <= INT32_MAX)
            read_process(dirfd(folder), (pid_t)pid, nodes, facts);
}

void kfd_nodes_free(struct kfd_nodes *nodes)
{
    free(nodes->at);
    *nodes = (struct kfd_nodes){0};
}
