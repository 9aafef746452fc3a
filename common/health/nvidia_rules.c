/* Judges an NVIDIA GPU's memory, clocks, NVLinks and fabric. docs/checks.md lists the rules. */
#include "health/nvidia_rules.h"

#include "base/text.h"
#include "health/gpu_measure.h"

#define MAX_CORRECTED 1000 /* within an hour */
/* The limits of DCGM: retired pages, and a minute and an hour of 100 CRC errors a second. */
#define MAX_RETIRED_PAGES 63
#define LINK_ERRORS_WARN 6000
#define LINK_ERRORS_FAIL 360000

#define SLOWDOWN_AFTER (30 * SECOND)
#define RESET_TIME MINUTE
#define JOINING_AFTER (3 * MINUTE)
/* The most time that one reading stands for, so that one reading after a gap proves nothing. */
#define MAX_READING_SPAN (10 * SECOND)
#define BUSY_PERCENT 50
#define NVML_NOT_SUPPORTED 3

/* The repair for a fault that a reset clears, given what else the GPU needs. */
static enum gpu_repair reset_or_more(const struct gpu *gpu)
{
    if (gpu->remap_failed > 0 || gpu->retired_pages >= MAX_RETIRED_PAGES)
        return GPU_REPAIR_REPLACE;
    return gpu->recovery == GPU_RECOVERY_REBOOT ? GPU_REPAIR_REBOOT : GPU_REPAIR_RESET;
}

/* Adds a failure that a reset clears. */
static struct finding *fail_until_reset(const struct gpu *gpu, const char *code, const char *what,
                                        struct findings *out)
{
    enum gpu_repair repair = reset_or_more(gpu);
    struct finding *finding = gpu_finding_add(out, gpu, code, SEVERITY_FAIL, repair, "%s", what);
    if (repair == GPU_REPAIR_RESET)
        finding_advise(finding, "When its jobs have ended, reboot or run: nvidia-smi -r -i %s",
                       gpu->pci);
    return finding;
}

/* Returns whether the condition has lasted for `needed`. Brief gaps in it do not restart that. */
static bool lasting_update(struct lasting *lasting, bool present, int64_t elapsed, int64_t needed)
{
    int64_t change = present ? min64(elapsed, MAX_READING_SPAN) : -elapsed;
    lasting->level = min64(max64(lasting->level + change, 0), needed);
    lasting->reached = lasting->level == needed || (lasting->reached && lasting->level > 0);
    return lasting->reached;
}

static void judge_remapping(const struct gpu *gpu, struct findings *out)
{
    struct finding *finding = NULL;
    if (reset_or_more(gpu) == GPU_REPAIR_REPLACE) {
        finding = gpu->remap_failed > 0
                      ? gpu_finding_add(out, gpu, CODE_GPU_REMAP, SEVERITY_FAIL, GPU_REPAIR_REPLACE,
                                        "has failed to remap a faulty row of its memory")
                      : gpu_finding_add(out, gpu, CODE_GPU_REMAP, SEVERITY_FAIL, GPU_REPAIR_REPLACE,
                                        "has retired %lld pages of its memory",
                                        (long long)gpu->retired_pages);
        finding_advise(finding, "A reset will not help. Give the vendor the output of "
                                "nvidia-bug-report.sh.");
        if (*gpu->serial)
            finding_set_text(finding, "serial", gpu->serial);
    } else if (gpu->remap_pending > 0) {
        finding = fail_until_reset(gpu, CODE_GPU_REMAP,
                                   "has faulty memory that is waiting to be remapped", out);
    }
    if (gpu->remapped_uncorrected >= 0)
        finding_set_number(finding, "remapped_uncorrected", gpu->remapped_uncorrected);
}

static void judge_ecc(const struct gpu *gpu, int64_t corrected, struct findings *out)
{
    if (gpu->ecc_uncorrected > 0) {
        auto_free char *what =
            text_format("has had %lld uncorrected ECC %s", (long long)gpu->ecc_uncorrected,
                        text_plural((uint64_t)gpu->ecc_uncorrected, "error", "errors"));
        struct finding *finding = fail_until_reset(gpu, CODE_GPU_ECC, what, out);
        finding_set_number(finding, "uncorrected", gpu->ecc_uncorrected);
    } else if (corrected > MAX_CORRECTED) {
        struct finding *finding = gpu_finding_add(
            out, gpu, CODE_GPU_ECC, SEVERITY_WARN, GPU_REPAIR_NONE,
            "has had %lld corrected ECC errors within an hour", (long long)corrected);
        finding_advise(finding, "They harm no job, but the memory may be about to fail.");
        gpu_finding_set_kind(finding, "corrected");
        finding_set_number(finding, "corrected", corrected);
    }
}

static void judge_recovery(const struct gpu *gpu, struct findings *out)
{
    struct finding *finding = NULL;
    if (gpu->state == GPU_RESET_REQUIRED || gpu->recovery == GPU_RECOVERY_RESET ||
        gpu->recovery == GPU_RECOVERY_REBOOT || gpu->recovery == GPU_RECOVERY_DRAIN_AND_RESET) {
        finding = fail_until_reset(gpu, CODE_GPU_NEEDS_RESET,
                                   "has an error that its driver cannot recover from", out);
    } else if (gpu->recovery == GPU_RECOVERY_DRAIN_P2P) {
        finding = gpu_finding_add(out, gpu, CODE_GPU_NEEDS_RESET, SEVERITY_WARN, GPU_REPAIR_NONE,
                                  "needs its peer-to-peer traffic to stop");
        finding_advise(finding, "Once its jobs end, the driver will say whether a reset is due.");
    }
    if (gpu->recovery > 0)
        finding_set_number(finding, "recovery_action", gpu->recovery);
}

static void report_slowdown(const struct gpu *gpu, enum severity severity, int64_t reasons,
                            bool present, struct findings *out)
{
    bool hot = reasons & (GPU_CLOCK_HW_THERMAL | GPU_CLOCK_SW_THERMAL);
    bool braked = reasons & GPU_CLOCK_HW_POWER_BRAKE;
    struct finding *finding =
        gpu_finding_add(out, gpu, CODE_GPU_SLOWDOWN, severity, GPU_REPAIR_NONE, "%s slowed by %s",
                        present ? "is" : "was recently",
                        braked ? "the power brake"
                        : hot  ? "overheating"
                               : "its hardware protection");
    finding_advise(finding, "Check the node's %s. A reset will not help.",
                   braked ? "power supplies and cables"
                   : hot  ? "cooling"
                          : "cooling and power supplies");
    finding_set_number(finding, "clock_reasons", reasons);
    if (present && gpu->temperature_celsius >= 0)
        finding_set_number(finding, "temperature_celsius", gpu->temperature_celsius);
    if (present && gpu->clock_mhz >= 0)
        finding_set_number(finding, "clock_mhz", gpu->clock_mhz);
}

/* A power cap is normal. The hardware's bits also show briefly at a change of clocks. */
static void judge_slowdown(const struct gpu *gpu, const struct nvidia_context *context,
                           int64_t elapsed, struct nvidia_history *history, struct findings *out)
{
    int64_t reasons = max64(gpu->clock_reasons, 0);
    bool slowed = reasons & GPU_HARDWARE_SLOWDOWN, warm = reasons & GPU_CLOCK_SW_THERMAL;
    bool busy = gpu->utilization_percent >= BUSY_PERCENT;
    bool fault = lasting_update(&history->slowdown, slowed, elapsed, SLOWDOWN_AFTER);
    bool stays_warm = lasting_update(&history->thermal, warm, elapsed, SLOWDOWN_AFTER);
    if (slowed)
        history->slowdown_reasons = reasons;
    if (busy)
        history->slowed_under_load = fault;
    /* An idle GPU cools down, which does not show that it is repaired. */
    fault |= history->slowed_under_load;
    if (fault)
        report_slowdown(gpu, SEVERITY_FAIL, history->slowdown_reasons, slowed, out);
    else if (context->one_shot && slowed)
        report_slowdown(gpu, SEVERITY_WARN, reasons, true, out);
    else if (stays_warm || (context->one_shot && warm))
        report_slowdown(gpu, SEVERITY_WARN, GPU_CLOCK_SW_THERMAL, warm, out);
}

static int64_t links_up(const struct gpu *gpu)
{
    return gpu->links_up < 0 ? GPU_UNKNOWN : __builtin_popcountll((uint64_t)gpu->links_up);
}

/* Whether the links are wired on the board. A PCIe card has them only with optional bridges. */
static bool has_fixed_links(const struct gpu *gpu)
{
    return gpu->fabric_state > GPU_FABRIC_NONE || strstr(gpu->name, "SXM") ||
           strstr(gpu->name, "HBM3");
}

/* The most links that at least half of the node's GPUs of this model have up. Half is enough,
 * because a direct link is down at both of its ends. */
static int64_t links_of_peers(const struct gpu *gpu, const struct gpu_facts *facts)
{
    int64_t most = 0;
    array_each (candidate, facts) {
        int64_t alike = 0, as_many = 0;
        array_each (peer, facts) {
            bool same = text_equal(peer->name, gpu->name);
            alike += same;
            as_many += same && links_up(peer) >= links_up(candidate);
        }
        if (2 * as_many >= alike)
            most = max64(most, links_up(candidate));
    }
    return most;
}

/* Returns whether links are down. */
static bool judge_links_up(const struct gpu *gpu, const struct nvidia_context *context,
                           int64_t elapsed, struct nvidia_history *history, struct findings *out)
{
    int64_t up = links_up(gpu), mig_gpus = 0;
    bool peer_failed = false, may_be_reset = false;
    array_each (peer, context->facts) {
        mig_gpus += peer->mig > 0;
        peer_failed |= peer->state != GPU_PRESENT;
        /* A reset needs an unused GPU, and takes all of its links down at both ends. */
        may_be_reset |= !peer->links_up && peer->mig <= 0 && peer->process_total <= 0;
    }
    /* MIG turns a GPU's links off, and so also the far ends of its direct links. */
    if (mig_gpus != history->mig_gpus && !peer_failed) {
        history->mig_gpus = mig_gpus;
        history->most_links = 0;
    }
    history->most_links = max64(history->most_links, up);
    bool unregistered =
        gpu->fabric_state == GPU_FABRIC_NOT_STARTED || gpu->fabric_state == GPU_FABRIC_IN_PROGRESS;
    if (up < 0 || gpu->mig > 0 || peer_failed || unregistered || context->booting)
        return false;
    bool comparable = !mig_gpus && (up || has_fixed_links(gpu));
    int64_t expected =
        max64(history->most_links, comparable ? links_of_peers(gpu, context->facts) : 0);
    if (up >= expected) {
        history->links_down = (struct lasting){0};
        return false;
    }
    bool fault = lasting_update(&history->links_down, true, elapsed, RESET_TIME) || !may_be_reset;
    struct finding *finding = gpu_finding_add(
        out, gpu, CODE_GPU_NVLINK, fault ? SEVERITY_FAIL : SEVERITY_WARN, reset_or_more(gpu),
        "has %lld NVLinks up, where %s %lld", (long long)up,
        expected == history->most_links ? "it had" : "its peers have", (long long)expected);
    finding_advise(finding, "See which are down with: nvidia-smi nvlink -s -i %s", gpu->pci);
    finding_advise(finding, "If they stay down after a reboot, have the board or bridge checked.");
    finding_set_number(finding, "links_up", up);
    finding_set_number(finding, "links_expected", expected);
    return true;
}

/* An idle link has no errors, so a failure lasts until a reset has cleared the counter. */
static void judge_link_errors(const struct gpu *gpu, int64_t errors, struct nvidia_history *history,
                              struct findings *out)
{
    if (gpu->link_crc_errors >= 0 && gpu->link_crc_errors < history->failed_link_errors)
        history->failed_link_errors = 0;
    if (!history->failed_link_errors && min64(errors, gpu->link_crc_errors) >= LINK_ERRORS_FAIL)
        history->failed_link_errors = min64(errors, gpu->link_crc_errors);
    errors = max64(errors, history->failed_link_errors);
    if (errors < LINK_ERRORS_WARN)
        return;
    bool fault = errors >= LINK_ERRORS_FAIL;
    struct finding *finding =
        gpu_finding_add(out, gpu, CODE_GPU_NVLINK, fault ? SEVERITY_FAIL : SEVERITY_WARN,
                        fault ? GPU_REPAIR_REBOOT : GPU_REPAIR_NONE,
                        "has had %lld NVLink CRC errors within an hour", (long long)errors);
    finding_advise(finding, "See which link has them with: nvidia-smi nvlink -e -i %s", gpu->pci);
    gpu_finding_set_kind(finding, "errors");
    finding_set_number(finding, "errors", errors);
}

/* Until a GPU behind an NVSwitch has registered with the fabric manager, CUDA cannot start. */
static void judge_fabric(const struct gpu *gpu, const struct nvidia_context *context,
                         int64_t elapsed, struct nvidia_history *history, struct findings *out)
{
    bool joining = gpu->fabric_state == GPU_FABRIC_IN_PROGRESS;
    bool refused = gpu->fabric_state == GPU_FABRIC_DONE && gpu->fabric_status > 0 &&
                   gpu->fabric_status != NVML_NOT_SUPPORTED;
    /* Without persistence mode, each reading initializes an unused GPU, which then joins anew. */
    if (!joining || (!gpu->persistence && gpu->process_total <= 0))
        history->joining = (struct lasting){0};
    bool stuck = lasting_update(&history->joining, joining, elapsed, JOINING_AFTER);
    bool waiting = !context->booting && (joining || gpu->fabric_state == GPU_FABRIC_NOT_STARTED);
    if (!refused && !waiting)
        return;
    struct finding *finding = gpu_finding_add(
        out, gpu, CODE_GPU_FABRIC, joining && !stuck ? SEVERITY_WARN : SEVERITY_FAIL,
        refused ? reset_or_more(gpu) : GPU_REPAIR_NONE, "%s the NVLink fabric",
        refused   ? "has failed to join"
        : joining ? "is still waiting to join"
                  : "has not begun to join");
    finding_advise(finding, "Check the fabric manager: systemctl status nvidia-fabricmanager");
    finding_set_number(finding, "fabric_state", gpu->fabric_state);
    if (refused)
        finding_set_number(finding, "fabric_status", gpu->fabric_status);
}

void nvidia_judge(const struct gpu *gpu, const struct nvidia_context *context,
                  struct nvidia_history *history, struct findings *out)
{
    int64_t now = context->facts->read_at;
    int64_t elapsed = history->read_at ? max64(now - history->read_at, 0) : 0;
    history->read_at = now;
    judge_remapping(gpu, out);
    judge_ecc(gpu, context->recent_corrected, out);
    judge_recovery(gpu, out);
    if (gpu->state != GPU_PRESENT)
        return;
    judge_slowdown(gpu, context, elapsed, history, out);
    judge_fabric(gpu, context, elapsed, history, out);
    if (!judge_links_up(gpu, context, elapsed, history, out))
        judge_link_errors(gpu, context->recent_link_errors, history, out);
}
