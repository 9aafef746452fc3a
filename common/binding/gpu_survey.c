#include "binding/gpu_survey.h"

#include <dirent.h>

#include "base/io.h"
#include "base/text.h"

#define NICS "sys/class/infiniband"
#define MAX_TORCH_MAPS_BYTES (16 * MB)

static void read_attribute(int root, const char *folder, const char *name, char *out, size_t size)
{
    auto_free char *path = text_format("%s/%s", folder, name);
    if (file_read_line(root, path, out, size) < 0)
        *out = '\0';
}

static void read_local_cpus(int root, const char *device, struct ranges *cpus)
{
    char node[16], list[4096];
    read_attribute(root, device, "numa_node", node, sizeof node);
    read_attribute(root, device, "local_cpulist", list, sizeof list);
    if (*node != '-' && ranges_parse(cpus, list) < 0)
        ranges_free(cpus);
}

static void read_nic(int root, const char *name, struct gpu_topology *topology)
{
    auto_free char *port = text_format(NICS "/%s/ports/1", name);
    auto_free char *device = text_format(NICS "/%s/device", name);
    char state[32], layer[32], rate[48];
    read_attribute(root, port, "state", state, sizeof state);
    read_attribute(root, port, "link_layer", layer, sizeof layer);
    read_attribute(root, port, "rate", rate, sizeof rate);
    if (!strstr(state, "ACTIVE"))
        return;
    struct nic *nic = array_push(&topology->nics);
    auto_free char *kind = text_format("%s %s", layer, rate);
    text_set(nic->name, name);
    text_set(nic->kind, kind);
    read_local_cpus(root, device, &nic->cpus);
}

void gpu_topology_read(int root, const struct gpu_facts *facts, struct gpu_topology *topology)
{
    array_each (gpu, facts) {
        if (!gpu_is_allocatable(facts, gpu))
            continue;
        auto_free char *device = text_format("sys/bus/pci/devices/%s", gpu->pci);
        read_local_cpus(root, device, &topology->cpus[gpu->index]);
    }
    DIR *nics = dir_open(root, NICS);
    if (!nics)
        return;
    for (struct dirent *entry; (entry = dir_next(nics));)
        read_nic(root, entry->d_name, topology);
    closedir(nics);
}

static void add_contexts(struct gpu_rank *rank, const struct gpu *gpu, int pid, int64_t *memory)
{
    array_each (process, &gpu->processes) {
        if (process->pid != pid)
            continue;
        *memory = max64(*memory, 0) + max64(process->memory_bytes, 0);
        rank->mps |= process->mps;
    }
}

void gpu_rank_find_gpus(struct gpu_rank *rank, const struct gpu_facts *facts,
                        const struct members *members, size_t index)
{
    int64_t memory[MAX_GPUS];
    for (size_t i = 0; i < MAX_GPUS; i++)
        memory[i] = -1;
    array_each (member, members) {
        if (member->rank != index)
            continue;
        array_each (gpu, facts)
            if (gpu_is_allocatable(facts, gpu))
                add_contexts(rank, gpu, member->process.pid, &memory[gpu->index]);
    }
    gpu_rank_set_gpus(rank, memory);
}

/* PyTorch loads NCCL whether or not it has peers. NCCL loads its profiler only for a communicator.
 */
static bool has_gpu_transport(int proc, int pid, bool framework)
{
    static const char *const always[] = {"/librollcall-nccl",    "/libuct_cuda",
                                         "/libuct_rocm",         "/libmpi_gtl_",
                                         "/mca_btl_smcuda",      "/mca_accelerator_cuda",
                                         "/mca_accelerator_rocm"},
                             *const with_peers[] = {"/libnccl", "/librccl", "/libtorch_cuda"};
    auto_free char *path = text_format("%d/maps", pid);
    auto_buf struct buf maps = {0};
    bool found = false;
    if (file_read(proc, path, MAX_TORCH_MAPS_BYTES, &maps) < 0)
        return false;
    for (size_t i = 0; i < COUNT(always); i++)
        found |= strstr(buf_text(&maps), always[i]) != NULL;
    for (size_t i = 0; framework && i < COUNT(with_peers); i++)
        found |= strstr(buf_text(&maps), with_peers[i]) != NULL;
    return found;
}

static const char *either(const struct message *variables, const char *first, const char *second)
{
    return text_or(message_text(variables, first), text_or(message_text(variables, second), NULL));
}

void gpu_rank_read_process(struct gpu_rank *rank, int proc, int pid, bool framework)
{
    auto_buf struct buf text = {0};
    auto_ranges struct ranges task_gpus = {0};
    struct message variables;
    if (!process_read_fields(proc, pid, "environ", &text, &variables))
        return;
    text_replace(&rank->visible,
                 either(&variables, "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"));
    text_replace(&rank->nics, framework ? message_text(&variables, "NCCL_IB_HCA")
                                        : either(&variables, "NCCL_IB_HCA", "UCX_NET_DEVICES"));
    if (ranges_parse(&task_gpus, text_or(message_text(&variables, "SLURM_STEP_GPUS"), "")) == 0)
        rank->task_gpus = (int64_t)ranges_size(&task_gpus);
    rank->needs_peer_gpus = rank->task_gpus && has_gpu_transport(proc, pid, framework);
}
