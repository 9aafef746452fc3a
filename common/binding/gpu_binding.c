#include "binding/gpu_binding.h"

#include "binding/judge.h"

/* A context with nothing in it takes 100 to 900 MB. */
#define MAX_BARE_CONTEXT (1 * GB)

void gpu_rank_set_gpus(struct gpu_rank *rank, const int64_t memory[MAX_GPUS])
{
    rank->gpu = 0;
    for (int i = 0; i < MAX_GPUS; i++) /* a stray context is on the first GPU */
        if (memory[i] >= memory[rank->gpu])
            rank->gpu = i;
    rank->memory = max64(memory[rank->gpu], 0);
    for (uint32_t i = 0; i < MAX_GPUS; i++)
        if (memory[i] >= min64(rank->memory, MAX_BARE_CONTEXT))
            ranges_add(&rank->gpus, i, i);
}

static bool is_on(const struct gpu_rank *rank, int gpu)
{
    return rank->gpus.count && rank->gpu == gpu;
}

/* A rank with a bare context beside one that works there has yet to choose its GPU. */
static void ranks_on(const struct gpu_placement *placement, int gpu, struct ranges *ranks)
{
    int64_t most = 0;
    array_each (rank, placement)
        most = is_on(rank, gpu) ? max64(most, rank->memory) : most;
    array_each (rank, placement)
        if (is_on(rank, gpu) && !rank->mps && rank->memory >= min64(most / 2, MAX_BARE_CONTEXT))
            ranges_add(ranks, rank->rank, rank->rank);
}

/* The most ranks on one GPU, if they were spread evenly over `gpus`. */
static uint64_t even_share(const struct gpu_placement *placement, int64_t gpus)
{
    return gpus > 0 ? (placement->count + (uint64_t)gpus - 1) / (uint64_t)gpus : placement->count;
}

static void advise_on_choosing(const struct gpu_placement *placement, struct finding *finding)
{
    static const char *const variables[] = {[BY_SRUN] = "SLURM_LOCALID",
                                            [BY_OPEN_MPI] = "OMPI_COMM_WORLD_LOCAL_RANK",
                                            [BY_MPICH] = "MPI_LOCALRANKID"};
    if (placement->framework)
        finding_advise(finding, "Call torch.cuda.set_device() with the local rank in each rank, "
                                "before it first uses a GPU.");
    else
        finding_advise(finding,
                       "Have each rank choose its GPU by $%s, in the program or in a wrapper that "
                       "sets CUDA_VISIBLE_DEVICES (ROCR_VISIBLE_DEVICES for AMD).",
                       variables[placement->launcher]);
}

static void judge_sharing(const struct gpu_placement *placement, struct findings *out)
{
    auto_ranges struct ranges ranks = {0}, gpus = {0}, named = {0};
    int64_t idle = gpu_use_idle(&placement->use, &named);
    for (uint32_t gpu = 0; idle && gpu < MAX_GPUS; gpu++) {
        auto_ranges struct ranges here = {0};
        if (ranges_has(&placement->busy, gpu))
            ranks_on(placement, (int)gpu, &here);
        if (ranges_size(&here) <= even_share(placement, placement->use.wanted))
            continue;
        ranges_add_all(&ranks, &here);
        ranges_add(&gpus, gpu, gpu);
    }
    if (!ranks.count)
        return;
    auto_free char *others = named.count
                                 ? text_format("allocated %s", counted("GPU", &named).text)
                                 : text_format("%lld of the %lld allocated GPUs", (long long)idle,
                                               (long long)placement->use.wanted);
    struct finding *finding = findings_add(out, CODE_BINDING_GPU_SHARED, SEVERITY_WARN, BLAME_JOB,
                                           "%s share %s while %s %s", counted("rank", &ranks).text,
                                           counted("GPU", &gpus).text, others,
                                           text_plural((uint64_t)idle, "idles", "idle"));
    finding_set_ranks(finding, &ranks);
    finding_set_text(finding, "shared_gpus", ranges_label(&gpus).text);
    finding_set_number(finding, "idle_count", idle);
    if (named.count)
        finding_set_text(finding, "idle_gpus", ranges_label(&named).text);
    advise_on_choosing(placement, finding);
}

static bool are_apart(const struct ranges *a, const struct ranges *b)
{
    return a->count && b->count && !ranges_overlap(a, b);
}

/* Whether the rank works on one GPU, and is not merely passing through it as it starts. */
static bool has_chosen(const struct gpu_placement *placement, const struct gpu_rank *rank)
{
    uint64_t beside = 0;
    array_each (other, placement)
        beside += is_on(other, rank->gpu);
    return ranges_size(&rank->gpus) == 1 && ranges_has(&placement->busy, (uint32_t)rank->gpu) &&
           beside <= even_share(placement, max64(placement->use.wanted,
                                                 (int64_t)ranges_size(&placement->use.used)));
}

/* Whether the allocated CPUs near a GPU could hold every rank whose GPU is there. */
static bool has_room_near(const struct gpu_topology *topology,
                          const struct gpu_placement *placement, int gpu)
{
    uint64_t needed = 0;
    array_each (rank, placement)
        if (rank->gpus.count && ranges_overlap(&topology->cpus[rank->gpu], &topology->cpus[gpu]))
            needed += ranges_size(&rank->cpus);
    return needed <= ranges_overlap(&placement->allocated, &topology->cpus[gpu]);
}

/* NCCL takes each name as a prefix, unless the list starts with "=". "^" inverts the list. */
static bool names_nic(const char *list, const char *name)
{
    bool inverted = *list == '^', exact = list[inverted] == '=';
    for (const char *at = list + inverted + exact; *at; at += *at != '\0') {
        size_t length = strcspn(at, ":,");
        if (length && !strncmp(at, name, length) && (!exact || !name[length]))
            return !inverted;
        at += strcspn(at, ",");
    }
    return inverted;
}

/* A NIC as fast as those that the rank is restricted to, and near its GPU while they all are far.
 */
static const struct nic *nearer_nic(const struct gpu_topology *topology,
                                    const struct gpu_rank *rank)
{
    const struct ranges *near = &topology->cpus[rank->gpu];
    const struct nic *chosen = NULL;
    array_each (nic, &topology->nics) {
        if (!rank->nics || !names_nic(rank->nics, nic->name))
            continue;
        if (!are_apart(&nic->cpus, near))
            return NULL;
        chosen = nic;
    }
    array_each (nic, &topology->nics)
        if (chosen && text_equal(nic->kind, chosen->kind) && ranges_overlap(&nic->cpus, near))
            return nic;
    return NULL;
}

static void judge_distance(const struct gpu_topology *topology,
                           const struct gpu_placement *placement, struct findings *out)
{
    auto_ranges struct ranges from_gpu = {0}, from_nic = {0};
    const struct gpu_rank *far = NULL, *restricted = NULL;
    array_each (rank, placement) {
        if (!has_chosen(placement, rank))
            continue;
        if (are_apart(&rank->cpus, &topology->cpus[rank->gpu]) &&
            has_room_near(topology, placement, rank->gpu)) {
            ranges_add(&from_gpu, rank->rank, rank->rank);
            far = far ? far : rank;
        }
        if (placement->several_nodes && nearer_nic(topology, rank)) {
            ranges_add(&from_nic, rank->rank, rank->rank);
            restricted = restricted ? restricted : rank;
        }
    }
    if (!far && !restricted)
        return;
    const struct ranges *ranks = far ? &from_gpu : &from_nic;
    struct finding *finding =
        findings_add(out, CODE_BINDING_GPU_FAR, SEVERITY_INFO, BLAME_JOB, "%s %s far from %s",
                     counted("rank", ranks).text,
                     far ? verb(ranks, "runs on CPUs", "run on CPUs")
                         : verb(ranks, "is restricted to NICs", "are restricted to NICs"),
                     verb(ranks, "its GPU", "their GPUs"));
    finding_set_ranks(finding, ranks);
    if (far)
        finding_advise(
            finding,
            "Rank %u has %s, but its GPU %d is near %s. Bind each rank there, or have it "
            "choose a GPU near its CPUs.",
            far->rank, counted("CPU", &far->cpus).text, far->gpu,
            counted("CPU", &topology->cpus[far->gpu]).text);
    if (restricted)
        finding_advise(finding,
                       "NIC %s is nearer to rank %u's GPU %d. Add it to UCX_NET_DEVICES or "
                       "NCCL_IB_HCA, if it is on the same network.",
                       nearer_nic(topology, restricted)->name, restricted->rank, restricted->gpu);
}

/* In a device cgroup of its own, each task numbers its GPUs from 0. So the tasks have a part of the
 * step's GPUs each, and yet all have the same list. Without such cgroups the lists differ. */
static void judge_visibility(const struct gpu_placement *placement, struct findings *out)
{
    auto_ranges struct ranges ranks = {0}, gpus = {0};
    size_t placed = 0;
    array_each (rank, placement) {
        if (!rank->needs_peer_gpus || !rank->visible || !rank->task_gpus ||
            rank->task_gpus >= placement->use.allocated ||
            !text_equal(rank->visible, placement->at[0].visible))
            return;
        ranges_add(&ranks, rank->rank, rank->rank);
        ranges_add_all(&gpus, &rank->gpus);
        placed += rank->gpus.count > 0;
    }
    if (placement->count < 2 ||
        (placed > 1 && (int64_t)ranges_size(&gpus) <= placement->at[0].task_gpus))
        return;
    struct finding *finding =
        findings_add(out, CODE_BINDING_GPU_HIDDEN, SEVERITY_INFO, BLAME_JOB,
                     "Slurm hides the GPUs of %s from one another", counted("rank", &ranks).text);
    finding_set_ranks(finding, &ranks);
    finding_advise(finding, "Copies between GPUs may then go through the host, or fail with "
                            "\"invalid device ordinal\" or an IPC error.");
    finding_advise(finding, "Use --gpus-per-node in place of --gpus-per-task, or --gpu-bind=none.");
    advise_on_choosing(placement, finding);
}

void gpu_binding_judge(const struct gpu_topology *topology, const struct gpu_placement *placement,
                       struct findings *out)
{
    judge_sharing(placement, out);
    judge_distance(topology, placement, out);
    if (placement->use.wanted)
        judge_visibility(placement, out);
}

void gpu_placement_free(struct gpu_placement *placement)
{
    array_each (rank, placement) {
        ranges_free(&rank->cpus);
        ranges_free(&rank->gpus);
        free(rank->visible);
        free(rank->nics);
    }
    free(placement->at);
    gpu_use_free(&placement->use);
    ranges_free(&placement->busy);
    ranges_free(&placement->allocated);
    *placement = (struct gpu_placement){0};
}
