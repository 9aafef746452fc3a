/* Kernel log rules for disks, their controllers and local filesystems. The same words are printed
 * for the node's own disk, a job's image and a BMC's virtual disk, so the device decides. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "klog/rules.h"

#define MAX_STACKED_DEVICES 4 /* such as dm-crypt on LVM on md on a disk */

#define BLOCK_LAYER "?(@(blk_update_request|print_req_error|end_request): )"
#define SCSI_DISK "sd " NUMBER ":+([0-9:]) "
#define NVME "nvme nvme" NUMBER ": "
#define XFS "XFS (" WORD "): "
#define EXT4 "EXT[234]-fs (" WORD "): "
#define F2FS "F2FS-fs (" WORD "): "

/* From the least to the most the node's own. */
enum attachment {
    ATTACHED_FOREIGN, /* an image, or a USB or BMC disk: it says nothing of the node */
    ATTACHED_REMOTE,  /* iSCSI, Fibre Channel, SRP or NVMe over fabrics */
    ATTACHED_LOCAL
};

/* The name of a block device or a SCSI host. */
struct name {
    char text[sizeof((struct log_names *)0)->at[0]];
};

static struct name name_at(const char *text)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%.*s",
             (int)strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-"), text);
    return name;
}

/* From "XFS (sda1)" or "BTRFS info (device sda1 state E)". */
static struct name name_in_parentheses(const char *message)
{
    const char *inside = strchr(message, '(') + 1;
    return name_at(text_after(inside, "device ") ? inside + strlen("device ") : inside);
}

/* From "sd 6:0:0:0: ..." or "scsi host6: ...". */
static struct name name_of_host(const char *message)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "host%u",
             (unsigned)strtoul(message + strcspn(message, "0123456789"), NULL, 10));
    return name;
}

static bool names_have(const struct log_names *names, struct name name)
{
    for (size_t i = 0; i < COUNT(names->at); i++)
        if (name.text[0] && text_equal(names->at[i], name.text))
            return true;
    return false;
}

/* Adds the name, or removes it. */
static void names_set(struct log_names *names, struct name name, bool present)
{
    for (size_t i = 0; i < COUNT(names->at); i++)
        if (text_equal(names->at[i], name.text))
            names->at[i][0] = '\0';
    if (present)
        memcpy(names->at[names->next++ % COUNT(names->at)], name.text, sizeof name.text);
}

/* Whether the device has an entry in this sysfs class whose target contains `part`. */
static bool sysfs_has(int root, const char *class, struct name name, const char *part)
{
    char path[128], target[PATH_MAX];
    snprintf(path, sizeof path, "sys/class/%s/%s", class, name.text);
    ssize_t length = readlinkat(root, path, target, sizeof target);
    return length > 0 && memmem(target, (size_t)length, part, strlen(part));
}

static enum attachment host_attachment(const struct log_reader *reader, struct name host)
{
    if (names_have(&reader->usb, host) || sysfs_has(reader->root, "scsi_host", host, "/usb"))
        return ATTACHED_FOREIGN;
    return sysfs_has(reader->root, "iscsi_host", host, "/") ||
                   sysfs_has(reader->root, "fc_host", host, "/") ||
                   sysfs_has(reader->root, "srp_host", host, "/")
               ? ATTACHED_REMOTE
               : ATTACHED_LOCAL;
}

static enum attachment disk_attachment(const struct log_reader *reader, struct name disk,
                                       int depth);

/* A device-mapper or md device is as much the node's as the most local device under it. */
static enum attachment stack_attachment(const struct log_reader *reader, struct name disk,
                                        int depth)
{
    char path[128];
    struct dirent **members;
    snprintf(path, sizeof path, "sys/class/block/%s/slaves", disk.text);
    int count = scandirat(reader->root, path, &members, NULL, NULL), most = -1;
    if (count < 0)
        return ATTACHED_LOCAL;
    for (int i = 0; i < count; i++) {
        if (members[i]->d_name[0] != '.')
            most =
                (int)max64(most, disk_attachment(reader, name_at(members[i]->d_name), depth + 1));
        free(members[i]);
    }
    free(members);
    return most < 0 ? ATTACHED_LOCAL : (enum attachment)most;
}

/* A disk that has left sysfs is judged by its name. */
static enum attachment disk_attachment(const struct log_reader *reader, struct name disk, int depth)
{
    if (text_after(disk.text, "dm-") || text_after(disk.text, "md"))
        return depth < MAX_STACKED_DEVICES ? stack_attachment(reader, disk, depth) : ATTACHED_LOCAL;
    if (text_after(disk.text, "nvme")) {
        disk.text[strlen("nvme") + strspn(disk.text + strlen("nvme"), "0123456789")] = '\0';
        return sysfs_has(reader->root, "nvme", disk, "/nvme-fabrics/") ? ATTACHED_REMOTE
                                                                       : ATTACHED_LOCAL;
    }
    if (!text_after(disk.text, "sd"))
        return fnmatch("@(vd|xvd|mmcblk|pmem|bcache)*", disk.text, FNM_EXTMATCH) == 0
                   ? ATTACHED_LOCAL
                   : ATTACHED_FOREIGN;
    disk.text[strcspn(disk.text, "0123456789")] = '\0';
    if (names_have(&reader->usb, disk) || sysfs_has(reader->root, "block", disk, "/usb"))
        return ATTACHED_FOREIGN;
    return sysfs_has(reader->root, "block", disk, "/session") ||
                   sysfs_has(reader->root, "block", disk, "/rport-")
               ? ATTACHED_REMOTE
               : ATTACHED_LOCAL;
}

/* An error of a remote disk only warns, since draining the node does not repair it. */
static bool attachment_apply(struct log_match *match, enum attachment attachment)
{
    if (attachment == ATTACHED_REMOTE)
        match->class->severity = SEVERITY_WARN;
    return attachment != ATTACHED_FOREIGN;
}

/* For rules whose tail starts with the disk. */
static bool disk_error(struct log_match *match)
{
    return attachment_apply(match, disk_attachment(match->reader, name_at(match->tail), 0));
}

static bool scsi_error(struct log_match *match)
{
    return attachment_apply(match, host_attachment(match->reader, name_of_host(match->message)));
}

/* A host number may be used again, so each new host sets or clears its mark. */
static bool host_note(struct log_match *match)
{
    const char *driver = strchr(match->tail, ' ') + 1;
    names_set(&match->reader->usb, name_of_host(match->message),
              text_after(driver, "usb-storage") || text_equal(driver, "uas"));
    return false;
}

static bool disk_note(struct log_match *match)
{
    names_set(&match->reader->usb, name_at(strchr(match->message, '[') + 1),
              host_attachment(match->reader, name_of_host(match->message)) == ATTACHED_FOREIGN);
    return false;
}

/* A filesystem that has shut down stays down, even if its disk is remote and comes back. */
static bool filesystem_counts(const struct log_reader *reader, struct name disk)
{
    return !names_have(&reader->stopped, disk) &&
           disk_attachment(reader, disk, 0) != ATTACHED_FOREIGN;
}

static bool filesystem_error(struct log_match *match)
{
    return filesystem_counts(match->reader, name_in_parentheses(match->message));
}

/* jbd2 names an internal journal "DEVICE-INODE". */
static bool journal_error(struct log_match *match)
{
    struct name disk = name_at(match->tail);
    char *dash = strrchr(disk.text, '-');
    if (dash && dash != text_after(disk.text, "dm"))
        *dash = '\0';
    return filesystem_counts(match->reader, disk);
}

static bool shutdown_note(struct log_match *match)
{
    names_set(&match->reader->stopped, name_in_parentheses(match->message), true);
    return false;
}

static bool mount_note(struct log_match *match)
{
    names_set(&match->reader->stopped, name_in_parentheses(match->message), false);
    return false;
}

#define SHUT_DOWN FATAL(CODE_KERNEL_READ_ONLY), filesystem_error
#define CORRUPTED WARNING(CODE_KERNEL_FILESYSTEM), filesystem_error

const struct log_rule log_storage_rules[] = {
    {BLOCK_LAYER, "critical medium error, dev ", "*", FATAL(CODE_HARDWARE_DISK), disk_error},
    {BLOCK_LAYER, "I/O error, dev ", "*", WARNING(CODE_HARDWARE_DISK), disk_error},
    {"", "Buffer I/O error on dev ", "*", WARNING(CODE_HARDWARE_DISK), disk_error},
    {"", "Buffer I/O error on device ", "*", WARNING(CODE_HARDWARE_DISK), disk_error},
    {"md/" WORD ":" WORD, ": Disk failure on ", "* failing array*", FATAL(CODE_HARDWARE_DISK),
     disk_error},
    {"md/" WORD ":" WORD, ": Disk failure on ", "*", WARNING(CODE_HARDWARE_DISK), disk_error},

    /* Only the PCIe transport prints these. The fabric transports reconnect in other words. */
    {NVME, "Disabling device after reset failure", "*", FATAL(CODE_HARDWARE_DISK)},
    {NVME, "Removing after probe failure", "*", FATAL(CODE_HARDWARE_DISK)},
    {NVME, "controller is down; will reset", "*", CORRECTED},
    {NVME "I/O *", " timeout, reset controller", "", CORRECTED},

    {"", "scsi host", NUMBER ": *", HARMLESS, host_note},
    {SCSI_DISK "\\[" WORD, "] Attached SCSI ", "*", HARMLESS, disk_note},
    {SCSI_DISK, "Device offlined - not ready after error recovery", "*", FATAL(CODE_HARDWARE_DISK),
     scsi_error},
    {"megaraid_sas?( " ADDRESS "): ", "Reset failed, killing adapter", "*",
     FATAL(CODE_HARDWARE_DISK)},
    /* "SAS host is non-operational" comes first, but the driver may still recover from that. */
    {"mpt[23]sas?(_cm)" NUMBER ": _base_fault_reset_work: Running mpt[23]sas", "_dead_ioc thread",
     "*", FATAL(CODE_HARDWARE_DISK)},
    {"mpt[23]sas?(_cm)" NUMBER ": ?(_base_fault_reset_work : )", "SAS host is non-operational", "*",
     WARNING(CODE_HARDWARE_DISK)},
    {DEVICE("smartpqi"), "controller ", "?(is )offline*", FATAL(CODE_HARDWARE_DISK)},
    {DEVICE("hpsa"), "Controller lockup detected", "*", FATAL(CODE_HARDWARE_DISK)},

    {XFS, "User initiated shutdown", "*", HARMLESS, shutdown_note},
    {XFS "*", " detected at xfs_fs_goingdown+", "*", HARMLESS},
    {XFS, "Mounting V", "*", HARMLESS, mount_note},
    {XFS "@(Corruption of|?(Log |Metadata )I/O Error|Block device removal) *",
     "Shutting down filesystem", "*", SHUT_DOWN},
    {XFS, "Filesystem has been shut down due to log error", "*", SHUT_DOWN},
    {XFS, "Metadata ", "@(corruption|CRC error) detected*", CORRUPTED},
    {XFS, "Corruption detected. Unmount and run xfs_repair", "*", CORRUPTED},

    {EXT4, "shut down requested", "*", HARMLESS, shutdown_note},
    {EXT4, "mounted filesystem ", "*", HARMLESS, mount_note},
    {EXT4, "Remounting filesystem read-only", "*", SHUT_DOWN},
    {"", "Aborting journal on device ", "*", FATAL(CODE_KERNEL_READ_ONLY), journal_error},
    {"EXT[234]", "-fs error (device ", WORD ")*",
     .class = {CODE_KERNEL_FILESYSTEM, SEVERITY_WARN, BLAME_NODE, .names_process = true},
     filesystem_error},

    {"BTRFS info (device " WORD "?( state +([A-Z]))", "): forced readonly", "", SHUT_DOWN},

    /* Reason 0 is a deliberate shutdown, and 1 an injected fault. Some kernels spell it "readon".
     */
    {F2FS, "Stopped filesystem due to rea", "[sd]on: @([2-9]|[1-9][0-9])", SHUT_DOWN},
    {F2FS, "Remounting filesystem read-only", "*", SHUT_DOWN},
    {0},
};
