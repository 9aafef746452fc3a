/* Do the GPUs and their driver work? The facts come from gpu/. This file judges the driver and lost
 * GPUs, and keeps each GPU's history for the rules in health/. */
#include "health/amd_rules.h"
#include "health/gpu_leftover.h"
#include "health/gpu_measure.h"
#include "health/gpu_pcie.h"
#include "health/nvidia_rules.h"
#include "health/users.h"
#include "procfs/procfile.h"

/* With less memory available, the driver may be unable to initialize a GPU. */
#define MIN_AVAILABLE_BYTES (INT64_C(1) << 30)

/* One GPU's history. */
struct record {
    char pci[16];
    struct nvidia_history nvidia;
    struct gpu_leftover leftover;
};

struct records {
    struct record *at;
    size_t count;
    struct amd_tracker amd; /* holds the history of AMD's GPUs */
};

static struct record *record_of(struct records *records, const char *pci)
{
    array_each (record, records)
        if (text_equal(record->pci, pci))
            return record;
    struct record *record = array_push(records);
    *record = (struct record){0};
    text_set(record->pci, pci);
    return record;
}

static bool is_booting(const struct check_pass *pass)
{
    return procfile_booted_within(pass->root, pass->config->link_grace);
}

/* Whether the driver may lack what users have taken: memory, with their processes or files, or its
 * own resources. */
static bool is_starved(struct check_pass *pass, const struct gpu_facts *facts)
{
    const struct meminfo *memory = check_meminfo(pass, NULL);
    return (memory && memory->available < min64(MIN_AVAILABLE_BYTES, memory->total / 20)) ||
           (facts->exhausted && (pass->job_running || users_are_present(pass)));
}

/* Whether a failure to open GPUs may pass by itself. If so, makes the check unknown, so that the
 * node is neither drained nor returned. */
static bool awaits_driver(struct check_pass *pass, const struct gpu_facts *facts,
                          struct check_result *result)
{
    bool booting = is_booting(pass);
    if (!booting && !is_starved(pass, facts))
        return false;
    result->status = CHECK_UNKNOWN;
    check_describe(result, booting ? "the node has just booted, and the driver is not ready"
                                   : "the driver lacks memory or other resources");
    return true;
}

static void judge_driver(struct check_pass *pass, const struct gpu_facts *facts,
                         struct check_result *result)
{
    if (facts->driver != GPU_DRIVER_MISMATCH && awaits_driver(pass, facts, result))
        return;
    enum severity severity = SEVERITY_FAIL;
    const char *what = "has failed", *repair = "reboot";
    const char *advice = "See the kernel log, and reboot the node.";
    if (facts->driver == GPU_DRIVER_MISMATCH) {
        what = "differs in version from its library";
        advice = "After an upgrade of the driver, reboot the node or reload the kernel modules.";
    } else if (facts->driver == GPU_DRIVER_NOT_LOADED) {
        what = "is not loaded";
        advice = "Run modprobe nvidia. If that fails, build the driver for the running kernel.";
        repair = NULL;
    } else if (facts->driver == GPU_DRIVER_NO_LIBRARY) {
        /* With the kernel module, jobs may have the library elsewhere. A display card needs
         * neither. */
        bool loaded = faccessat(pass->root, "sys/bus/pci/drivers/nvidia", F_OK, 0) == 0;
        severity = loaded || facts->display_on_bus >= facts->on_bus ? SEVERITY_WARN : SEVERITY_FAIL;
        what = loaded ? "lacks libnvidia-ml.so.1, so no GPU can be checked" : "is not installed";
        advice = "Install the driver, with libnvidia-ml.so.1 where the loader finds it.";
        repair = NULL;
    }
    struct finding *finding =
        findings_add(&result->findings, CODE_GPU_DRIVER, severity, BLAME_NODE,
                     "the driver for %lld NVIDIA %s %s", (long long)facts->on_bus,
                     text_plural((uint64_t)facts->on_bus, "GPU", "GPUs"), what);
    finding_advise(finding, "%s", advice);
    finding_set_number(finding, "gpus", facts->on_bus);
    if (*facts->driver_error)
        finding_set_text(finding, "error", facts->driver_error);
    if (repair)
        finding_set_text(finding, "repair", repair);
    check_describe(result, "the driver %s", what);
}

static void judge_lost(struct check_pass *pass, const struct gpu_facts *facts,
                       const struct gpu *gpu, struct check_result *result)
{
    if (gpu->state != GPU_LOST && (facts->confined || awaits_driver(pass, facts, result)))
        return;
    gpu_finding_add_lost(&result->findings, gpu);
}

static void judge_nvidia(struct check_pass *pass, const struct gpu *gpu, bool booting,
                         struct nvidia_history *history, struct findings *out)
{
    struct nvidia_history before = *history;
    struct nvidia_context context = {
        .facts = check_gpus(pass),
        .one_shot = !pass->state,
        .booting = booting,
        .recent_corrected = gpu_measure_growth(pass, gpu, "ecc corrected", gpu->ecc_corrected),
        .recent_link_errors = gpu_measure_growth(pass, gpu, "nvlink errors", gpu->link_crc_errors)};
    nvidia_judge(gpu, &context, history, out);
    if (before.most_links != history->most_links ||
        before.slowed_under_load != history->slowed_under_load ||
        before.failed_link_errors != history->failed_link_errors)
        check_data_changed(pass);
}

static void judge_reachable(struct check_pass *pass, const struct gpu *gpu, bool booting,
                            struct check_result *result)
{
    struct record *record = record_of(check_data(pass), gpu->pci);
    judge_nvidia(pass, gpu, booting, &record->nvidia, &result->findings);
    if (gpu->state != GPU_PRESENT)
        return;
    gpu_pcie_judge(pass, gpu, &result->findings);
    gpu_leftover_judge(pass, gpu, &record->leftover, &result->findings);
    gpu_measure(result, gpu);
}

static void judge_gpus(struct check_pass *pass, const struct gpu_facts *facts,
                       struct check_result *result)
{
    bool booting = facts->count && is_booting(pass);
    size_t count = amd_judge(pass, &((struct records *)check_data(pass))->amd, result);
    array_each (gpu, facts) {
        if (gpu->vendor != GPU_NVIDIA || facts->driver != GPU_DRIVER_OK)
            continue;
        count++;
        if (gpu->state == GPU_PRESENT || gpu->state == GPU_RESET_REQUIRED)
            judge_reachable(pass, gpu, booting, result);
        else
            judge_lost(pass, facts, gpu, result);
    }
    if (!count || result->status == CHECK_UNKNOWN)
        return;
    result->status = CHECK_OK;
    check_describe(result, "%zu %s", count, text_plural(count, "GPU", "GPUs"));
}

static void run(struct check_pass *pass, struct check_result *result)
{
    const struct gpu_facts *facts = check_gpus(pass);
    switch (facts->driver) {
    case GPU_DRIVER_UNUSED:
    case GPU_DRIVER_OK:
        check_skip(result, "no GPU"); /* unless judge_gpus finds one */
        break;
    case GPU_DRIVER_DENIED:
        check_skip(result, "this user may not use the driver");
        break;
    case GPU_DRIVER_STARTING:
    case GPU_DRIVER_UNRESPONSIVE:
        check_skip(result, "the driver has not answered");
        result->incomplete = pass->state != NULL; /* the daemon keeps its last verdict */
        break;
    default:
        judge_driver(pass, facts, result);
    }
    judge_gpus(pass, facts, result);
    findings_sort(&result->findings);
}

static void free_data(void *data)
{
    struct records *records = data;
    amd_tracker_free(&records->amd);
    free(records->at);
}

/* Saves what a later reading cannot show again. */
static void save(const void *data, json_object *saved)
{
    const struct records *records = data;
    amd_tracker_save(&records->amd, saved);
    json_object *list = json_set_list(saved, "gpus");
    array_each (record, records) {
        json_object *item = json_append_object(list);
        json_set_text(item, "pci", record->pci);
        json_set_number(item, "most_links", record->nvidia.most_links);
        json_set_number(item, "mig_gpus", record->nvidia.mig_gpus);
        json_set_number(item, "slowdown_reasons", record->nvidia.slowdown_reasons);
        json_set_flag(item, "slowed_under_load", record->nvidia.slowed_under_load);
        json_set_number(item, "failed_link_errors", record->nvidia.failed_link_errors);
    }
}

static void restore(void *data, json_object *saved, bool same_boot)
{
    if (same_boot)
        amd_tracker_restore(&((struct records *)data)->amd, saved);
    json_object *list = same_boot ? json_list(saved, "gpus") : NULL;
    json_each (item, list)
        record_of(data, text_or(json_text(item, "pci"), ""))->nvidia = (struct nvidia_history){
            .most_links = json_number(item, "most_links", 0),
            .mig_gpus = json_number(item, "mig_gpus", 0),
            .slowdown_reasons = json_number(item, "slowdown_reasons", 0),
            .slowed_under_load = json_flag(item, "slowed_under_load"),
            .failed_link_errors = json_number(item, "failed_link_errors", 0)};
}

const struct check gpu_check = {
    .name = "gpu",
    .codes = CHECK_CODES(CODE_GPU_LOST, CODE_GPU_DRIVER, CODE_GPU_NEEDS_RESET, CODE_GPU_ECC,
                         CODE_GPU_REMAP, CODE_GPU_SLOWDOWN, CODE_GPU_NVLINK, CODE_GPU_PCIE,
                         CODE_GPU_FABRIC, CODE_GPU_LEFTOVER),
    .run = run,
    .data_size = sizeof(struct records),
    .free = free_data,
    .save = save,
    .restore = restore,
};
