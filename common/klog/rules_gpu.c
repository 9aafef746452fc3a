/* Kernel log rules for NVIDIA GPUs, NVSwitch and AMD GPUs. Xids follow NVIDIA's Xid catalogue. */
#include <stdio.h>

#include "klog/rules.h"

/* An error in a MIG instance names the instance after the address. */
#define XID "NVRM: Xid (?(PCI:)" ADDRESS "?( GPU-I:" NUMBER ")?( GPU-CI:" NUMBER ")"
#define SXID "nvidia-nvswitch" NUMBER
#define SXID_DEVICE ADDRESS "): "
/* RAS events carry their number in braces. */
#define AMDGPU DEVICE("amdgpu") "?(amdgpu: )?({" NUMBER "}?( ))"
#define AMDGPU_COUNT AMDGPU "?(socket: " NUMBER "?(, die: " NUMBER ")?(,) )[1-9]*([0-9]) ?(new )"
#define AMDGPU_SCHEDULER "@(" AMDGPU "|[[]drm:amdgpu_job_timedout?( [[]amdgpu])] [*]ERROR[*] )"

#define DEAD FATAL(CODE_HARDWARE_GPU)
#define DEGRADED WARNING(CODE_HARDWARE_GPU)

/* The recovery actions that Xid 154 reports. */
enum { ACTION_NONE, ACTION_RESET, ACTION_REBOOT, ACTION_DRAIN_P2P, ACTION_DRAIN_AND_RESET };

/* Xids 144 to 150 and 154 have no comma in their own text, so it starts at the last one. That skips
 * the process's name, whatever is in it. */
static const char *xid_text(const struct log_match *match)
{
    const char *comma = strrchr(match->tail, ',');
    return comma ? comma + 1 : "";
}

/* "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)" */
static bool xid_recovery_action(struct log_match *match)
{
    const char *change = text_after(xid_text(match), " GPU recovery action changed from ");
    const char *to = change ? strstr(change, ") to 0x") : NULL;
    if (!to)
        return true;
    unsigned long action = strtoul(to + strlen(") to "), NULL, 16);
    if (action == ACTION_RESET || action == ACTION_REBOOT || action == ACTION_DRAIN_AND_RESET)
        match->class->severity = SEVERITY_FAIL;
    return action != ACTION_NONE;
}

/* "UNIT Fatal|Nonfatal XC0 i0 Link 04 (registers)", where i1 marks an injected error. */
static bool xid_nvlink(struct log_match *match)
{
    char severity[16], injected;
    if (sscanf(xid_text(match), "%*s %15s XC%*c i%c", severity, &injected) == 2 &&
        text_equal(severity, "Fatal") && injected == '0')
        match->class->severity = SEVERITY_FAIL;
    return true;
}

const struct log_rule log_gpu_rules[] = {
    {XID, "): ", "@(11|13|25|31|32|43|45|69|80),*", JOB_ERROR(CODE_KERNEL_GPU_FAULT)},
    {XID, "): ", "@(46|48|62|64|74|79|95|110|119|120|136|140|143|151|156|158),*", DEAD},
    {XID, "): ", "@(14[4-9]|150),*", DEGRADED, xid_nvlink},
    {XID, "): ", "154,*", DEGRADED, xid_recovery_action},
    {XID, "): ", "@(106|107),*", HARMLESS}, /* test messages */
    /* Software can cause 109 and 155. If the GPU needs a reset after them, Xid 154 says so. */
    {XID, "): ", NUMBER ",*", DEGRADED},

    /* One record of three lines, or three records. */
    {"NVRM: ?(The NVIDIA GPU " ADDRESS "*NVRM: )", "fallen off the bus and is not responding", "*",
     DEAD},
    {"NVRM: GPU ?(at )?(PCI:)" ADDRESS "?( GPU)", " has fallen off the bus", "*", DEAD},
    /* A shortage of memory can cause this too. */
    {"NVRM: ?(GPU " ADDRESS " )", "RmInitAdapter failed", "*", DEGRADED},

    {SXID, ": SXid (PCI:", SXID_DEVICE NUMBER ", Fatal, *", DEAD},
    {SXID, ": SXid (PCI:", SXID_DEVICE "22013, *", HARMLESS},
    /* Single-bit ECC errors and link replays. */
    {SXID, ": SXid (PCI:",
     SXID_DEVICE "@(11012|1102[123]|1202[13]|15008|15011|190@(49|55|57|59|62|65|68|71)|20001|"
                 "2400[123]), Non-fatal, *",
     CORRECTED},
    {SXID, ": SXid (PCI:", SXID_DEVICE NUMBER ", Non-fatal, *", DEGRADED},

    {AMDGPU, "uncorrectable hardware error(", "*", DEAD},
    /* A total repeats errors that were reported, and perhaps repaired, earlier. */
    {AMDGPU_COUNT, "uncorrectable hardware errors detected in total", "*", HARMLESS},
    {AMDGPU_COUNT, "uncorrectable hardware errors detected in ", "*", DEAD},
    {AMDGPU_COUNT, "correctable hardware errors detected in total", "*", HARMLESS},
    {AMDGPU_COUNT, "correctable hardware errors detected", "*", CORRECTED},
    {AMDGPU, "GPU reset(", NUMBER ") failed*", DEAD},
    {AMDGPU, "GPU reset end with ret = -", "*", DEAD},
    {AMDGPU, "ASIC reset failed with error", "*", DEAD},
    {AMDGPU_SCHEDULER, "GPU Recovery Failed", "*", DEAD},
    {AMDGPU, "device lost from bus", "*", DEAD},
    {AMDGPU_SCHEDULER "ring " WORD, " timeout", "*", JOB_ERROR(CODE_KERNEL_GPU_FAULT)},
    {AMDGPU "\\[" WORD "] ?(?(no-)retry )", "page fault", "*", JOB_ERROR(CODE_KERNEL_GPU_FAULT)},
    {0},
};
