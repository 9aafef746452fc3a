/* Judges AMD GPUs.
 *
 * A program that hangs a GPU makes the driver reset it, so a reset is a fault only if it does not
 * end. The driver's error counts outlast a reset, so the faults that they show need a reboot.
 */
#include "health/amd_rules.h"

#include <fcntl.h>
#include <stdio.h>

#include "health/gpu_measure.h"
#include "health/gpu_pcie.h"
#include "procfs/procfile.h"

/* The reset of eight linked GPUs takes tens of seconds. */
#define MAX_RESET_TIME (3 * MINUTE)
/* Within an hour. */
#define MAX_CORRECTED 1000
#define MAX_XGMI_CORRECTED 6000

/* One GPU under judgement. */
struct subject {
    struct check_pass *pass;
    struct amd_gpu *history;
    const struct gpu *facts;
    struct findings *out;
};

/* Reports a GPU that cannot be reached, and returns whether it can. */
static bool judge_access(const struct subject *gpu, struct check_result *result)
{
    const struct amd_gpu *history = gpu->history;
    if (gpu->facts->state == GPU_LOST) {
        gpu_finding_add_lost(gpu->out, gpu->facts);
    } else if (history->state == AMD_UNBOUND &&
               procfile_booted_within(gpu->pass->root, gpu->pass->config->link_grace)) {
        result->status = CHECK_UNKNOWN;
        check_describe(result, "the node has just booted, and the driver is not ready");
    } else if (history->state == AMD_UNBOUND) {
        bool loaded = faccessat(gpu->pass->root, "sys/module/amdgpu", F_OK, 0) == 0;
        struct finding *finding =
            gpu_finding_add(gpu->out, gpu->facts, CODE_GPU_DRIVER, SEVERITY_FAIL,
                            loaded ? GPU_REPAIR_REBOOT : GPU_REPAIR_NONE, "has no driver");
        finding_advise(
            finding, "%s",
            loaded
                ? "The kernel log says why amdgpu gave up on it."
                : "Run modprobe amdgpu. If that fails, build the driver for the running kernel.");
    } else if (history->access == AMDGPU_RESETTING &&
               gpu->pass->now - history->access_since >= MAX_RESET_TIME) {
        gpu_finding_add(gpu->out, gpu->facts, CODE_GPU_NEEDS_RESET, SEVERITY_FAIL,
                        GPU_REPAIR_REBOOT, "has not come back from a reset within %s",
                        text_duration(MAX_RESET_TIME).text);
    } else {
        return true;
    }
    return false;
}

/* Adds "has had COUNT KIND errors WHEN", with the count as the evidence KIND. */
static struct finding *report_errors(const struct subject *gpu, const char *code, bool fault,
                                     int64_t count, const char *kind, const char *when)
{
    struct finding *finding = gpu_finding_add(
        gpu->out, gpu->facts, code, fault ? SEVERITY_FAIL : SEVERITY_WARN,
        fault ? GPU_REPAIR_REBOOT : GPU_REPAIR_NONE, "has had %lld %s %s %s %s", (long long)count,
        kind, text_equal(code, CODE_GPU_ECC) ? "ECC" : "XGMI link",
        text_plural((uint64_t)count, "error", "errors"), when);
    if (!fault)
        gpu_finding_set_kind(finding, kind);
    finding_set_number(finding, kind, count);
    return finding;
}

static void judge_ecc(const struct subject *gpu, const struct amdgpu_sample *sample)
{
    int64_t corrected = gpu_measure_growth(gpu->pass, gpu->facts, "ecc", sample->ecc.corrected);
    int64_t deferred = gpu_measure_growth(gpu->pass, gpu->facts, "deferred", sample->ecc.deferred);
    if (sample->ecc.uncorrected > 0) {
        bool memory = text_equal(sample->failed_block, "umc");
        char where[48];
        snprintf(where, sizeof where, "in its %s%s", memory ? "memory" : sample->failed_block,
                 memory ? "" : " block");
        struct finding *finding =
            report_errors(gpu, CODE_GPU_ECC, true, sample->ecc.uncorrected, "uncorrected", where);
        finding_advise(finding, "If errors come back after that, replace the GPU.");
        finding_set_text(finding, "block", sample->failed_block);
    } else if (deferred > 0) {
        finding_advise(
            report_errors(gpu, CODE_GPU_ECC, false, deferred, "deferred", "within an hour"),
            "The driver retires the page, and ends a process that reads it.");
    }
    if (corrected > MAX_CORRECTED)
        finding_advise(
            report_errors(gpu, CODE_GPU_ECC, false, corrected, "corrected", "within an hour"),
            "They harm no job, but the memory may be about to fail.");
}

static void judge_xgmi(const struct subject *gpu, const struct amdgpu_errors *errors)
{
    int64_t corrected = gpu_measure_growth(gpu->pass, gpu->facts, "xgmi", errors->corrected);
    if (errors->uncorrected > 0)
        finding_advise(report_errors(gpu, CODE_GPU_NVLINK, true, errors->uncorrected, "uncorrected",
                                     "since its driver was loaded"),
                       "If errors come back after that, reseat the GPU or its bridge.");
    else if (corrected > MAX_XGMI_CORRECTED)
        finding_advise(
            report_errors(gpu, CODE_GPU_NVLINK, false, corrected, "corrected", "within an hour"),
            "A link's signal is poor. Reseat the GPU or its bridge.");
}

static void judge_pages(const struct subject *gpu, const struct amdgpu_sample *sample)
{
    bool failed = sample->failed_pages > 0;
    int64_t count = failed ? sample->failed_pages : sample->pending_pages;
    if (count <= 0)
        return;
    struct finding *finding =
        gpu_finding_add(gpu->out, gpu->facts, CODE_GPU_REMAP, SEVERITY_FAIL,
                        failed ? GPU_REPAIR_REPLACE : GPU_REPAIR_RESET, "has %lld bad memory %s %s",
                        (long long)count, text_plural((uint64_t)count, "page", "pages"),
                        failed ? "that cannot be retired" : "still in use");
    if (!failed)
        finding_advise(finding, "The driver also retires a page when its process frees it.");
    finding_set_number(finding, failed ? "failed_pages" : "pending_pages", count);
}

static void judge_leftovers(const struct subject *gpu)
{
    struct gpu facts = *gpu->facts;
    facts.mig = 0;               /* KFD lists the processes of every partition */
    if (!gpu->history->instinct) /* KFD does not list the graphics programs that a Radeon can run */
        facts.memory_used_bytes = GPU_UNKNOWN;
    gpu_leftover_judge(gpu->pass, &facts, &gpu->history->leftover, gpu->out);
}

static void judge(const struct subject *gpu, struct check_result *result)
{
    const struct amdgpu_sample *sample = &gpu->history->sample;
    if (!judge_access(gpu, result))
        return;
    if (!gpu->history->sampled) {
        /* The daemon keeps its last verdict, which may be from before it was restarted. */
        result->incomplete |= gpu->pass->state && gpu->history->access != AMDGPU_SUSPENDED;
        return;
    }
    judge_ecc(gpu, sample);
    judge_pages(gpu, sample);
    judge_xgmi(gpu, &sample->xgmi);
    gpu_pcie_judge(gpu->pass, gpu->facts, gpu->out);
    judge_leftovers(gpu);
    gpu_measure(result, gpu->facts);
}

size_t amd_judge(struct check_pass *pass, struct amd_tracker *tracker, struct check_result *result)
{
    amd_tracker_update(tracker, pass);
    check_state_of(pass)->amd_pending = false;
    for (size_t i = 0; i < tracker->count; i++) {
        struct amd_gpu *history = &tracker->at[i];
        const struct gpu *facts = &tracker->facts->at[i];
        judge(&(struct subject){pass, history, facts, &result->findings}, result);
        bool unanswered = !history->sampled && history->access == AMDGPU_ACTIVE &&
                          (history->state == AMD_BOUND || history->state == AMD_HUNG);
        check_state_of(pass)->amd_pending |= unanswered;
        if (unanswered && !pass->state) {
            result->status = CHECK_UNKNOWN;
            check_describe(result, "%s has not answered", gpu_label(facts).text);
        }
    }
    return tracker->count;
}

void amd_judge_driver(struct check_pass *pass, struct check_result *result)
{
    const struct gpu_facts *facts = check_state_of(pass)->amd_gpus;
    if (!facts)
        return;
    /* Until each GPU has answered, the daemon keeps the verdict from before it was restarted. */
    result->incomplete |= pass->state && pass->state->amd_pending;
    array_each (gpu, facts) {
        if (gpu->state == GPU_PRESENT && result->status == CHECK_SKIPPED) {
            result->status = CHECK_OK;
            check_describe(result, "the AMD driver answers");
        }
    }
    array_each (gpu, facts) {
        if (gpu->state != GPU_HUNG)
            continue;
        struct finding *finding = gpu_finding_add(
            &result->findings, gpu, CODE_GPU_UNRESPONSIVE, SEVERITY_FAIL, GPU_REPAIR_REBOOT,
            "has not answered a query within %s", text_duration(pass->config->probe_timeout).text);
        finding_advise(finding, "The kernel log may have a line from amdgpu with the cause.");
        check_describe(result, "GPU %lld does not answer", (long long)gpu->index);
    }
}
