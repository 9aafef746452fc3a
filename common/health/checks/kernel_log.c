/* Has the kernel logged a known fault? The daemon streams the log into a summary. A one-shot run
 * reads all that the kernel still holds. The rules are in klog/. */
#include "health/check.h"
#include "klog/kmsg.h"
#include "klog/summary.h"

struct scan {
    const struct check_pass *pass;
    struct klog_summary summary;
};

static void on_message(void *context, const char *message, int64_t age)
{
    struct scan *scan = context;
    struct log_class class;
    if (log_classify(scan->pass->config, &scan->summary.reader, message, &class))
        klog_summary_take(&scan->summary, &class, message, scan->pass->now - age);
}

static void run(struct check_pass *pass, struct check_result *result)
{
    struct scan scan = {pass, .summary.reader.root = pass->root};
    const struct klog_summary *summary = check_state_of(pass)->klog;
    if (!summary) {
        CLEANUP(kmsg_close) struct kmsg log = {.fd = -1};
        summary = &scan.summary;
        scan.summary.readable = kmsg_open(&log, pass->root) == 0;
        while (summary->readable && kmsg_read(&log, on_message, &scan))
            continue;
    }
    klog_summary_findings(summary, INT64_MIN, pass->now, &result->findings);
    if (!summary->readable && !result->findings.count)
        result->status = CHECK_SKIPPED;
    check_describe(result, "%s",
                   result->findings.count ? code_find(result->findings.at[0].code)->meaning
                   : summary->readable    ? "no line of a known fault"
                                          : "/dev/kmsg is absent, or only root may read it");
}

const struct check kernel_log_check = {
    .name = "kernel-log",
    .codes = CHECK_CODES(CODE_HARDWARE_MACHINE_CHECK, CODE_HARDWARE_MEMORY_ERROR,
                         CODE_HARDWARE_PCIE, CODE_HARDWARE_ADAPTER, CODE_HARDWARE_GPU,
                         CODE_HARDWARE_DISK, CODE_HARDWARE_CORRECTED, CODE_KERNEL_READ_ONLY,
                         CODE_KERNEL_FILESYSTEM, CODE_KERNEL_OOM, CODE_KERNEL_ALLOCATION,
                         CODE_KERNEL_HUNG_TASK, CODE_KERNEL_LOCKUP, CODE_KERNEL_LINK_DOWN,
                         CODE_KERNEL_LUSTRE, CODE_KERNEL_GPFS, CODE_KERNEL_NFS),
    .run = run,
    .schedule = CHECK_ON_EVENT,
};
