/* A pattern is a shell's, with its extensions, and matches a whole message.
 *
 * Many messages start with the name of a process, which its user chooses, and some go on with a
 * file's. So those are known first, and no other class is tried on them; and the other patterns are
 * fixed from their start.
 */
#include "health/logclass.h"

#include <fnmatch.h>
#include <stdio.h>

#include "config/expected.h"

#define NAME_BYTES 15
#define ESCAPED_BYTES 4 /* the kernel writes any odd byte as \xNN */

#define NUMBER "+([0-9])"
#define DEVICE "+([0-9a-f:.])"
#define PCI "+([a-z0-9_]) " DEVICE
#define XID(numbers) "NVRM: Xid (PCI:" DEVICE "): @(" numbers "),*"
#define DISK "@(sd|nvme|vd|xvd|md|dm-|mmcblk)"

#define FATAL SEVERITY_FAIL, BLAME_NODE
#define WARNING SEVERITY_WARN, BLAME_NODE
#define THE_JOBS SEVERITY_INFO, BLAME_JOB

static const struct row {
    const char *pattern;
    struct log_class class;
} rows[] = {
    {"?(mce: )\\[Hardware Error]: CPU " NUMBER ": Machine Check Exception*",
     {"hardware.machine-check", FATAL}},
    {"Kernel panic - not syncing: Fatal ?(local )machine check*",
     {"hardware.machine-check", FATAL}},
    {"EDAC MC" NUMBER ": " NUMBER " UE *", {"hardware.memory-error", FATAL}},
    {"mce: Uncorrected hardware memory error *", {"hardware.memory-error", FATAL}},
    {PCI ": ?(AER: )@(PCIe Bus Error: severity=|?(Multiple ))Uncorrect@(ed|able) (Fatal)*",
     {"hardware.pcie", FATAL}},
    {PCI ": ?(AER: )@(PCIe Bus Error: severity=|?(Multiple ))Uncorrect@(ed|able) (Non-Fatal)*",
     {"hardware.pcie", WARNING}},
    {"mlx[45]_core " DEVICE ": *@(Internal error detected|device is going to be reset|health "
     "compromised|mlx5_load_one failed)*",
     {"hardware.adapter", FATAL}},
    {"mlx5_@(core |port_module_event:)*Port module event\\[error]*", {"hardware.adapter", WARNING}},
    {"hfi1 " DEVICE ": *@(engine error|FREEZE)*", {"hardware.adapter", WARNING}},
    {XID("13|31|43|45"), {"kernel.gpu-fault", THE_JOBS}},
    {XID("48|62|64|74|79|95|119|120|140"), {"hardware.gpu", FATAL}},
    {XID(NUMBER), {"hardware.gpu", WARNING}},
    {"?(@(blk_update_request|print_req_error|end_request): )critical medium error, dev " DISK "*",
     {"hardware.disk", FATAL}},
    {"?(@(blk_update_request|print_req_error|end_request): )I/O error, dev " DISK "*",
     {"hardware.disk", WARNING}},
    {"Buffer I/O error on dev?(ice) " DISK "*", {"hardware.disk", WARNING}},
    {"EXT[34]-fs (" DISK "+([a-z0-9-])): Remounting filesystem read-only*",
     {"kernel.read-only", FATAL}},
    {"mce: \\[Hardware Error]: Machine check events logged", {"hardware.corrected", WARNING, 10}},
    {"EDAC +([a-z0-9_]) MC" NUMBER ": CPU " NUMBER ": Machine Check Event*",
     {"hardware.corrected", WARNING, 10}},
    {"EDAC MC" NUMBER ": " NUMBER " CE *", {"hardware.corrected", WARNING, 10}},
    {PCI ": ?(AER: )@(PCIe Bus Error: severity=|?(Multiple ))Correct@(ed|able)*",
     {"hardware.corrected", WARNING, 10}},
    {"Memory cgroup out of memory: Kill?(ed) process *", {"kernel.job-oom", THE_JOBS}},
    {"Out of memory: Kill?(ed) process *", {"kernel.oom", WARNING, .names_process = true}},
    {"INFO: task * blocked for more than *",
     {"kernel.hung-task", SEVERITY_WARN, BLAME_UNKNOWN, .names_process = true}},
    {"?(NMI )?(watchdog: )BUG: soft lockup - CPU#*",
     {"kernel.lockup", WARNING, .names_process = true}},
    {"?(rcu: )INFO: rcu_+([a-z_]) ?(self-)detected ?(expedited )stall*",
     {"kernel.lockup", WARNING}},
    {PCI "?( +([a-z0-9])): ?(+([a-z0-9]): )NIC Link is Down*", {"kernel.link-down", WARNING}},
    {"?(bonding: )bond" NUMBER ": *link status definitely down*", {"kernel.link-down", WARNING}},
    {"LustreError: 167-0: *This client was evicted by *",
     {"kernel.lustre", SEVERITY_WARN, BLAME_UNKNOWN}},
    {"LustreError: 11-0: *operation * to node * failed: rc = -@(107|110)",
     {"kernel.lustre", SEVERITY_WARN, BLAME_UNKNOWN}},
    {"LNet: *Timed out tx for *", {"kernel.lustre", SEVERITY_WARN, BLAME_UNKNOWN}},
    {"nfs: server * not responding*", {"kernel.nfs", SEVERITY_WARN, BLAME_UNKNOWN}},
};

/* What follows a process's name, if the message may start with one. */
static const char *after_name(const char *message)
{
    size_t bytes = 0;
    for (const char *at = message; *at && bytes++ <= NAME_BYTES;
         at += text_after(at, "\\x") && at[2] && at[3] ? ESCAPED_BYTES : 1) {
        size_t digits = *at == '['             ? strspn(at + 1, "0123456789")
                        : text_after(at, " (") ? strspn(at + 2, "0123456789")
                                               : 0;
        if ((digits && at[digits + (*at == '[' ? 1 : 2)] == (*at == '[' ? ']' : ')')) ||
            text_after(at, " invoked oom-killer") || text_after(at, ": page allocation "))
            return at;
    }
    return NULL;
}

bool log_classify(const struct config *config, const char *message, struct log_class *class)
{
    const char *rest = after_name(message);
    if (rest) {
        *class = (struct log_class){"kernel.allocation", WARNING, .names_process = true};
        return text_after(rest, ": page allocation failure") && !strstr(message, "]: ");
    }
    blocks_each (struct log_class_block, own, config, &log_class_kind) {
        *class = (struct log_class){.severity = own->fatal ? SEVERITY_FAIL : SEVERITY_WARN,
                                    .blame = BLAME_NODE,
                                    .after = (int)min64(own->after, INT32_MAX)};
        snprintf(class->code, sizeof class->code, "kernel.%s", own->block.title);
        if (fnmatch(own->match, message, FNM_EXTMATCH) == 0)
            return !own->ignore;
    }
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        *class = row->class;
        if (fnmatch(row->pattern, message, FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}
