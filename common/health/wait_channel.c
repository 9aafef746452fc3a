/* Classifies wait channels by their names, and by the kernel modules that define them. */
#include "health/wait_channel.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"

/* For code that may be built into the kernel, or whose module binds no device itself. */
static const char *const local_prefixes[] = {
    /* Disks and journals */
    "blk_", "blkdev_", "__blkdev_", "submit_bio", "get_request", "rq_qos_", "wbt_", "scsi_", "ata_",
    "nvme_", "md_", "raid", "dm_", "__wait_on_buffer", "jbd2_", "wait_transaction_locked", "xlog_",
    "xfs_log_", "xfs_buf_", "btrfs_commit_", "cv_wait_common",
    /* GPUs */
    "dma_fence_", "drm_", "ttm_", "amdgpu_", "kfd_", "nv_", "uvm_",
    /* Network adapters and buses */
    "mlx", "hfi1_", "ib_", "rdma_", "uverbs_", "cxi_", "pci_", "usb_", "vfio_",
    /* An exit that cannot finish */
    "do_exit"};

/* A module that has registered a driver with a bus has this folder. Filesystems do not. */
static bool is_driver(int root, const char *module)
{
    char path[96];
    snprintf(path, sizeof path, "sys/module/%s/drivers", module);
    return faccessat(root, path, F_OK, 0) == 0;
}

/* Static functions can share a name, so each one with this name must be in a driver. */
static bool is_in_driver(const struct check_pass *pass, const char *function)
{
    auto_free char *path = text_format("%s/proc/kallsyms", pass->root_path);
    FILE *symbols = fopen(path, "re");
    if (!symbols)
        return false;
    bool found = false;
    for (char line[640]; fgets(line, sizeof line, symbols);) {
        char name[64], module[64];
        int fields =
            strstr(line, function) ? sscanf(line, "%*s %*c %63s [%63[^]]", name, module) : 0;
        if (fields < 1 || !text_equal(name, function))
            continue;
        found = fields == 2 && is_driver(pass->root, module);
        if (!found)
            break;
    }
    fclose(symbols);
    return found;
}

bool wait_channel_is_local(struct wait_channels *cache, const struct check_pass *pass,
                           const char *function)
{
    /* Some kernels hide the wait channel. */
    if (!*function || names_has(&cache->elsewhere, function))
        return false;
    for (size_t i = 0; i < COUNT(local_prefixes); i++)
        if (text_after(function, local_prefixes[i]))
            return true;
    if (names_has(&cache->in_driver, function))
        return true;
    bool in_driver = is_in_driver(pass, function);
    names_add(in_driver ? &cache->in_driver : &cache->elsewhere, function);
    return in_driver;
}

void wait_channels_free(struct wait_channels *cache)
{
    names_free(&cache->in_driver);
    names_free(&cache->elsewhere);
}
