#include "binding/gpu_use.h"

#include "binding/judge.h"

#define MAX_GAP (1 * MINUTE)        /* between readings */
#define SETTLED_UNUSED (5 * MINUTE) /* a step may take this long to reach its first GPU, */
#define SETTLED_IN_USE (1 * MINUTE) /* and this long to reach its next */
#define BUSY_PERCENT 10
#define BUSY_LATELY (15 * SECOND)

bool gpu_reading_is_usable(const struct gpu_facts *facts)
{
    array_each (gpu, facts)
        if (gpu->state != GPU_PRESENT)
            return false;
    return facts->count && (facts->driver == GPU_DRIVER_OK || facts->driver == GPU_DRIVER_UNUSED);
}

/* --exclusive brings all of a node's GPUs, however few were asked for. With MIG, Slurm's numbers
 * are those of instances. */
static int64_t count_wanted(const struct gpu_allocation *allocation, const struct gpu_facts *facts)
{
    int64_t allocated = (int64_t)ranges_size(&allocation->numbers), present = 0;
    array_each (gpu, facts) {
        if (!gpu_is_allocatable(facts, gpu))
            continue;
        if (gpu->mig == 1)
            return 0;
        present++;
    }
    if (allocation->fractional || allocated > present)
        return 0;
    return allocation->requested ? min64(allocation->requested, allocated)
           : allocated < present ? allocated
                                 : 0;
}

/* Returns whether the GPU has, or may have, activity that belongs to no step. */
static bool observe_gpu(struct gpu_use *use, struct gpu_history *history, int stepd,
                        const struct gpu *gpu, const int *owners)
{
    bool own = false, owned = false, unowned = gpu->process_total != (int64_t)gpu->processes.count;
    int64_t memory = 0;
    for (size_t i = 0; i < gpu->processes.count; i++) {
        owned |= owners[i] != 0;
        unowned |= !owners[i] && !gpu->processes.at[i].graphics;
        own |= owners[i] == stepd;
        memory += owners[i] == stepd ? max64(gpu->processes.at[i].memory_bytes, 0) : 0;
    }
    use->peak_memory = max64(use->peak_memory, memory);
    if (own)
        ranges_add(&history->own, (uint32_t)gpu->index, (uint32_t)gpu->index);
    if (own && gpu->utilization_percent >= BUSY_PERCENT)
        history->busy_at[gpu->index] = history->read_at;
    return unowned || (!owned && gpu->utilization_percent > 0);
}

bool gpu_use_observe(struct gpu_use *use, struct gpu_history *history,
                     const struct gpu_allocation *allocation, int stepd,
                     const struct gpu_facts *facts, const struct gpu_owners *owners)
{
    int64_t gap = facts->read_at - history->read_at, wanted = use->wanted;
    uint64_t used = ranges_size(&use->used);
    bool settled = use->settled;
    auto_ranges struct ranges unowned = {0}, possible = {0};
    if (gap <= 0 || !gpu_reading_is_usable(facts))
        return false;
    history->read_at = facts->read_at;
    history->incomplete |= gap > MAX_GAP;
    array_each (gpu, facts)
        if (gpu_is_allocatable(facts, gpu) &&
            observe_gpu(use, history, stepd, gpu, owners->at[gpu - facts->at]))
            ranges_add(&unowned, (uint32_t)gpu->index, (uint32_t)gpu->index);

    ranges_free(&use->devices);
    if (gpu_numbers_resolve(facts, &allocation->numbers, &history->own, &possible))
        ranges_add_all(&use->devices, &possible);
    cpus_keep_only(&unowned, &possible);
    ranges_add_all(&use->used, &unowned);
    ranges_add_all(&use->used, &history->own);

    bool grew = ranges_size(&use->used) > used;
    history->unchanged_for = grew ? 0 : history->unchanged_for + gap;
    use->allocated = (int64_t)ranges_size(&allocation->numbers);
    use->wanted = count_wanted(allocation, facts);
    use->exempt = allocation->interactive || history->incomplete;
    use->settled = !use->exempt &&
                   history->unchanged_for >= (use->used.count ? SETTLED_IN_USE : SETTLED_UNUSED);
    return grew || use->settled != settled || use->wanted != wanted;
}

void gpu_history_busy(const struct gpu_history *history, struct ranges *busy)
{
    for (uint32_t i = 0; i < MAX_GPUS; i++)
        if (history->busy_at[i] && history->read_at - history->busy_at[i] <= BUSY_LATELY)
            ranges_add(busy, i, i);
}

void gpu_use_add(struct gpu_use *total, const struct gpu_use *use)
{
    if (use->allocated > total->allocated ||
        (use->allocated == total->allocated && !total->devices.count)) {
        total->allocated = use->allocated;
        ranges_free(&total->devices);
        ranges_add_all(&total->devices, &use->devices);
    }
    ranges_add_all(&total->used, &use->used);
    total->wanted = max64(total->wanted, use->wanted);
    total->peak_memory = max64(total->peak_memory, use->peak_memory);
    total->settled |= use->settled;
    total->exempt |= use->exempt;
}

int64_t gpu_use_idle(const struct gpu_use *use, struct ranges *named)
{
    int64_t idle = max64(use->wanted - (int64_t)ranges_size(&use->used), 0);
    if (ranges_size(&use->devices) - ranges_overlap(&use->devices, &use->used) == (uint64_t)idle)
        ranges_add_except(named, &use->devices, &use->used, MAX_GPUS);
    return idle;
}

void gpu_use_judge(const struct gpu_use *total, struct findings *out)
{
    auto_ranges struct ranges named = {0};
    int64_t idle = gpu_use_idle(total, &named);
    if (!idle || !total->settled || total->exempt)
        return;
    auto_free char *which = named.count ? text_format(" (%s)", counted("GPU", &named).text) : NULL;
    struct finding *finding = findings_add(
        out, CODE_BINDING_GPU_IDLE, SEVERITY_INFO, BLAME_JOB,
        "the job has not used %lld of its %lld %s%s", (long long)idle, (long long)total->wanted,
        text_plural((uint64_t)total->wanted, "GPU", "GPUs"), text_or(which, ""));
    finding_set_number(finding, "gpus", total->wanted);
    finding_set_number(finding, "idle_count", idle);
    finding_set_number(finding, "peak_memory_bytes", total->peak_memory);
    if (named.count)
        finding_set_text(finding, "idle_gpus", ranges_label(&named).text);
    finding_advise(
        finding, "%s",
        total->used.count
            ? "Start a rank for each GPU, or ask for fewer GPUs."
            : "Check that the program is built for GPUs and finds them, or ask for none.");
}

void gpu_use_free(struct gpu_use *use)
{
    codec_free(&gpu_use_schema, use);
}
