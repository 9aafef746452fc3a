/* Kernel log lines that make no finding, but tell a technician more about one.
 *
 * scrub.c passes these on. So a rule names one message, or a family in which no format prints a
 * process's name or a path. A driver's prefix is not enough: nvme, amdgpu and the PCI core all have
 * messages that start with a process's name. */
#include "klog/rules.h"

#define ANY_DEVICE DEVICE(WORD)
#define MCE "?(mce: )"
#define NVRM_GPU "NVRM: GPU " ADDRESS ": "
#define MLX DEVICE("mlx[45]_core")
#define MLX_SOURCE MLX WORD ":" NUMBER ":[(]pid " NUMBER "[)]: "
#define AMDGPU DEVICE("amdgpu") "?(amdgpu: )?({" NUMBER "}?( ))"
#define NVME "nvme nvme" NUMBER ": "
#define SCSI "sd " ADDRESS ": [[]" WORD "] ?(tag#" NUMBER " )"
#define ATA "ata" NUMBER "?(." NUMBER "): "

const struct log_rule log_context_rules[] = {
    /* Machine checks, firmware error records and EDAC. */
    {MCE "?({" NUMBER "})", "[Hardware Error]: ", "*"},
    {"EDAC " WORD " MC" NUMBER ": ", "HANDLING MCE MEMORY ERROR", ""},
    {"EDAC " WORD " MC" NUMBER, ": ", "@(TSC|ADDR|MISC|PROCESSOR) " HEX "*([0-9a-fxA-Z: ])"},
    {MCE "CPU" NUMBER ": @(Core|Package)", " temperature", "@( above| is above|/speed normal)*"},
    {"thermal thermal_zone" NUMBER ": ?(" WORD ": )", "critical temperature reached", "*"},
    {"", "Uhhuh. NMI received for unknown reason ", "*"},
    {"NMI: ", "PCI system error (SERR) for reason ", "*"},

    /* PCIe. */
    {ANY_DEVICE "?(AER: )*( )", "device [", ADDRESS "] error status/mask=*"},
    {ANY_DEVICE "?(AER: )+( )", "[", "?( )" NUMBER "] " WORD "*( )?([(]First[)])"},
    {ANY_DEVICE "?(AER: )*( )", "TLP Header", "*([0-9a-fx: ])"},
    {ANY_DEVICE, "AER: ",
     "@(device recovery |can't recover |aer_status: |aer_layer=|aer_uncor_severity: |Root Port "
     "link has been reset|subordinate device reset failed)*"},
    {ANY_DEVICE, "DPC: ", "@(containment event|unmasked uncorrectable error|ERR_FATAL detected)*"},
    {ANY_DEVICE "pciehp: ", "Slot(", WORD "): *"},
    {ANY_DEVICE, "Unable to change power state from ", "*"},
    {ANY_DEVICE "not ready " NUMBER, "ms after ", "*"},
    {ANY_DEVICE "+([0-9.])", " Gb/s available PCIe bandwidth", "*"},

    /* GPUs. */
    {"NVRM: GPU at ?(PCI:)" ADDRESS, " GPU-", "+([0-9a-f-])"},
    {"NVRM: ", "GPU Board Serial Number: ", "*"},
    {NVRM_GPU, "GPU serial number is ", "*"},
    {NVRM_GPU, "rm_init_adapter failed", "*"},
    {"NVRM: ", "The NVIDIA GPU ", ADDRESS "*"},
    {"NVRM: ", "A GPU crash dump has been created", "*"},
    {"NVRM: ", "loading NVIDIA UNIX ", "*"},
    {"NVRM: ?(GPU" NUMBER " )knvlink" WORD ": ", "Getting peer", "*"},
    {"nvidia-nvswitch" NUMBER, ": SXid (PCI:", ADDRESS "): " NUMBER ", *"},
    {AMDGPU, "GPU reset", "@( begin!|[(]" NUMBER "[)] succeeded!| succeeded, trying to resume)"},
    {AMDGPU, "SMU: I'm not done with your previous command", "*"},
    {AMDGPU "?([[]Hardware Error]: )", "Accelerator Check Architecture events logged", ""},
    {AMDGPU, "[Hardware Error]: ", "*"},

    /* Fabric adapters and links. */
    {MLX "print_health_info:" NUMBER, ":(pid ", NUMBER "): *"},
    {MLX "mlx4_dump_err_buf: +( )", "buf[", "*"},
    {MLX "+( )", "buf[", HEX "]: " HEX},
    {MLX_SOURCE, "Detected insufficient power on the PCIe slot", "*"},
    {MLX_SOURCE, "High temperature on sensors", "*"},
    {MLX_SOURCE, "starting health recovery flow", ""},
    {MLX "?(" WORD ":" NUMBER ":[(]pid " NUMBER "[)]: )", "Port module event", "*"},
    {MLX, "firmware version: ", "+([0-9.])"},
    {ANY_DEVICE "?(Port: " NUMBER " )", "Link ", "@(up|down|ACTIVE|DOWN|INIT)"},
    {ANY_DEVICE "?(" WORD ": )", "NIC Link is Up", "*"},
    {DEVICE("hfi1") "hfi1_" NUMBER ": ?(" WORD ": )", "logical state changed to ", "*"},
    {DEVICE("hfi1") "hfi1_" NUMBER ": ?(" WORD ": )", "physical state changed to ", "*"},

    /* Disks. */
    {NVME "I/O *([0-9a-ftg() ])?(opcode *)", "QID ", NUMBER " timeout, *"},
    {NVME, "Device not ready; aborting ", "*"},
    {NVME, "Abort status: ", HEX},
    {"nvme" NUMBER "?(c" NUMBER ")n" NUMBER ": *", " @ LBA ", NUMBER ", " NUMBER " blocks, *"},
    {SCSI "?(FAILED )", "Result: hostbyte=", "*"},
    {SCSI, "Sense Key : ", "*"},
    {SCSI, "Add. Sense: ", "*"},
    {SCSI, "CDB: ", "*"},
    {ATA, "exception Emask ", "*"},
    {ATA, "failed command: ", "+([A-Z ])"},
    {ATA "@(status|error|SError)", ": { ", "+([A-Za-z0-9 ])}"},
    {ATA, "SATA link ", "@(up|down) *SStatus*"},
    {ATA, "hard resetting link", ""},
    {0},
};
