/* Reads amdgpu's files.
 *
 * `xgmi_error` is never read: a read clears it, which hides the error from amd-smi, and can log
 * "xGMI error counters not enabled". The RAS block xgmi_wafl counts the links' errors instead.
 */
#include "gpu/amdgpu.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "procfs/procfile.h"
#include "procfs/sysfs.h"

#define AMD_VENDOR 0x1002
#define CLASS_DISPLAY_OTHER 0x0380
#define CLASS_ACCELERATOR 0x1200
#define MAX_BAD_PAGES_BYTES (4 << 20)
#define MAX_INTERNAL_BRIDGES 4
/* With less memory in use, a GPU is taken to be idle. */
#define MIN_BUSY_BYTES (INT64_C(512) << 20)

static long read_hex(int dir, const char *folder, const char *name)
{
    char path[64], line[32];
    snprintf(path, sizeof path, "%s%s", folder, name);
    return file_read_line(dir, path, line, sizeof line) < 0 ? -1 : strtol(line, NULL, 16);
}

static bool file_says(int dir, const char *path, const char *word)
{
    char line[32];
    return file_read_line(dir, path, line, sizeof line) == 0 && text_equal(line, word);
}

bool amdgpu_is_instinct(int device)
{
    if (read_hex(device, "", "vendor") != AMD_VENDOR)
        return false;
    long class = read_hex(device, "", "class") >> 8, id = read_hex(device, "", "device");
    /* Integrated GPUs share the class of the MI50, MI100, MI200 and early MI300. */
    return class == CLASS_ACCELERATOR ||
           (class == CLASS_DISPLAY_OTHER &&
            ((id >= 0x66a0 && id <= 0x66af) || (id >= 0x7388 && id <= 0x7390) ||
             (id >= 0x7408 && id <= 0x7410) || (id >= 0x74a0 && id <= 0x74bf)));
}

bool amdgpu_is_spare_radeon(int device)
{
    /* An integrated GPU has no mem_busy_percent. */
    return faccessat(device, "mem_busy_percent", F_OK, 0) == 0 &&
           sysfs_number(device, "boot_vga") != 1;
}

static void read_text(int dir, const char *path, const char *prefix, char *out, size_t size)
{
    char line[96], text[104];
    if (file_read_line(dir, path, line, sizeof line) < 0 || !*line)
        return;
    snprintf(text, sizeof text, "%s%s", prefix, line);
    text_clean(out, size, text);
}

void amdgpu_read_identity(int root, int device, struct gpu *gpu)
{
    /* ROCR_VISIBLE_DEVICES and rocminfo write the UUID in this form. */
    read_text(device, "unique_id", "GPU-", gpu->uuid, sizeof gpu->uuid);
    read_text(device, "product_name", "", gpu->name, sizeof gpu->name);
    read_text(device, "serial_number", "", gpu->serial, sizeof gpu->serial);
    read_text(device, "vbios_version", "", gpu->vbios, sizeof gpu->vbios);
    /* Only AMD's packaged driver has a version of its own. */
    read_text(root, "proc/sys/kernel/osrelease", "", gpu->driver_version,
              sizeof gpu->driver_version);
    read_text(root, "sys/module/amdgpu/version", "", gpu->driver_version,
              sizeof gpu->driver_version);
}

/* Looks at the revision and class, since a healthy virtual function's vendor is all ones too. */
static bool config_is_all_ones(int device)
{
    uint32_t words[3];
    auto_close int fd = openat(device, "config", O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 && read(fd, words, sizeof words) == sizeof words && words[2] == UINT32_MAX;
}

/* During a reset the power management files fail: with EPERM, or in newer drivers EBUSY. */
static bool read_utilization(int device, struct amdgpu_sample *sample)
{
    char line[32];
    int error = file_read_line(device, "gpu_busy_percent", line, sizeof line);
    sample->utilization_percent = error ? GPU_UNKNOWN : sysfs_parse_number(line);
    return error != -EPERM && error != -EBUSY;
}

static void add_count(const char *text, const char *name, int64_t *sum)
{
    int64_t count;
    if (procfile_number(text, name, &count) == 0 && count >= 0 && count < MAX_SYSFS_NUMBER)
        *sum = max64(*sum, 0) + count;
}

/* A block's file is BLOCK_err_count, or on an MI300 aca_BLOCK. False for any other file. */
static bool block_of(const char *file, char *block, size_t size)
{
    const char *aca = text_after(file, "aca_"), *end = strstr(file, "_err_count");
    if (aca || end)
        snprintf(block, size, "%.*s", (int)(aca ? strlen(aca) : (size_t)(end - file)),
                 aca ? aca : file);
    return aca || end;
}

/* A read moves the hardware's counts into the driver's totals, so other readers lose nothing.
 * Returns false if the driver refuses the query. */
static bool read_error_counts(int device, struct amdgpu_sample *sample)
{
    auto_closedir DIR *folder = dir_open(device, "ras");
    auto_buf struct buf text = {0};
    for (struct dirent *entry; folder && (entry = dir_next(folder));) {
        char block[sizeof sample->failed_block];
        if (!block_of(entry->d_name, block, sizeof block) ||
            file_read(dirfd(folder), entry->d_name, MAX_KERNEL_FILE_BYTES, &text) < 0)
            continue;
        if (text_after(buf_text(&text), "Query currently inaccessible"))
            return false;
        struct amdgpu_errors *errors = text_after(block, "xgmi") ? &sample->xgmi : &sample->ecc;
        int64_t before = max64(sample->ecc.uncorrected, 0);
        add_count(buf_text(&text), "ue", &errors->uncorrected);
        add_count(buf_text(&text), "ce", &errors->corrected);
        add_count(buf_text(&text), "de", &errors->deferred);
        if (sample->ecc.uncorrected > before && !text_equal(sample->failed_block, "umc"))
            text_set(sample->failed_block, block);
    }
    return true;
}

/* A line is "0x00000001 : 0x00001000 : R", for reserved; or P for pending, or F for failed. */
static void read_bad_pages(int device, struct amdgpu_sample *sample)
{
    auto_buf struct buf text = {0};
    if (file_read(device, "ras/gpu_vram_bad_pages", MAX_BAD_PAGES_BYTES, &text) < 0)
        return;
    int64_t reserved = 0, pending = 0, failed = 0;
    for (const char *at = buf_text(&text); (at = strstr(at, " : ")); at += 3) {
        reserved += at[3] == 'R';
        pending += at[3] == 'P';
        failed += at[3] == 'F';
    }
    sample->retired_pages = reserved + pending + failed;
    sample->pending_pages = pending;
    /* Many drivers look a page up by its number instead of its address, and so show F for every
     * page that they have reserved. F is evidence only beside another flag. */
    sample->failed_pages = reserved || pending ? failed : 0;
}

static int64_t generation_of(int device, const char *folder)
{
    char path[64], line[32];
    snprintf(path, sizeof path, "%smax_link_speed", folder);
    if (file_read_line(device, path, line, sizeof line) < 0)
        return GPU_UNKNOWN;
    static const char *const speeds[] = {"2.5", "5", "8", "16", "32", "64"};
    for (size_t i = 0; i < COUNT(speeds); i++)
        if (text_after(line, speeds[i]))
            return (int64_t)i + 1;
    return GPU_UNKNOWN;
}

/* The GPU sits behind a switch on its own chip, and its link to that is always at full width. The
 * link to the slot is that of the topmost bridge of AMD's. */
static void read_pcie(int device, struct amdgpu_sample *sample)
{
    static const char parents[] = "../../../../../";
    _Static_assert(sizeof parents - 1 == (size_t)3 * (MAX_INTERNAL_BRIDGES + 1), "one each level");
    const char *top = strchr(parents, '\0');
    while (top - 3 > parents && read_hex(device, top - 3, "vendor") == AMD_VENDOR)
        top -= 3;
    int64_t own = sysfs_number(device, "%smax_link_width", top);
    int64_t slot = sysfs_number(device, "%smax_link_width", top - 3);
    int64_t width = sysfs_number(device, "%scurrent_link_width", top);
    /* A link that is not PCIe, or is virtual, shows 0, 63 or 255. */
    if (width > 0 && width <= 32)
        sample->pcie_width = width;
    if (own > 0 && own <= 32 && slot > 0)
        sample->pcie_max_width = min64(own, slot);
    sample->pcie_max_generation = generation_of(device, top);
    sample->pcie_replays = sysfs_number(device, "pcie_replay_count");
}

/* Reads the first file, or else the second, and divides it. */
static int64_t read_sensor(int hwmon, const char *first, const char *second, int64_t divisor)
{
    int64_t value = sysfs_number(hwmon, "%s", first);
    if (value < 0 && second)
        value = sysfs_number(hwmon, "%s", second);
    return value < 0 ? GPU_UNKNOWN : value / divisor;
}

static void read_sensors(int device, struct amdgpu_sample *sample)
{
    auto_closedir DIR *folder = dir_open(device, "hwmon");
    struct dirent *entry = folder ? dir_next(folder) : NULL;
    auto_close int hwmon =
        entry ? openat(dirfd(folder), entry->d_name, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (hwmon < 0)
        return;
    /* The junction's temperature, or else the edge's. */
    sample->temperature_celsius = read_sensor(hwmon, "temp2_input", "temp1_input", 1000);
    sample->power_milliwatts = read_sensor(hwmon, "power1_input", "power1_average", 1000);
    sample->power_limit_milliwatts = read_sensor(hwmon, "power1_cap", NULL, 1000);
    sample->default_power_limit_milliwatts = read_sensor(hwmon, "power1_cap_default", NULL, 1000);
    sample->clock_mhz = read_sensor(hwmon, "freq1_input", NULL, 1000000);
    sample->memory_clock_mhz = read_sensor(hwmon, "freq2_input", NULL, 1000000);
}

static bool is_suspended(int device)
{
    char line[32];
    return file_read_line(device, "power/runtime_status", line, sizeof line) == 0 &&
           (text_after(line, "suspend") || text_equal(line, "resuming"));
}

static enum amdgpu_access query(int device, struct amdgpu_sample *sample)
{
    if (is_suspended(device))
        return AMDGPU_SUSPENDED;
    /* In older drivers each read of a sensor puts off the suspend of an idle GPU. */
    bool may_suspend =
        sample->memory_used_bytes < MIN_BUSY_BYTES && file_says(device, "power/control", "auto");
    if (!may_suspend && !read_utilization(device, sample))
        return AMDGPU_RESETTING;
    /* A GPU is briefly off the bus during a reset. */
    if (config_is_all_ones(device))
        return read_utilization(device, sample) ? AMDGPU_NO_ANSWER : AMDGPU_RESETTING;
    if (!read_error_counts(device, sample))
        return AMDGPU_RESETTING;
    read_bad_pages(device, sample);
    read_pcie(device, sample);
    if (!may_suspend)
        read_sensors(device, sample);
    return AMDGPU_ACTIVE;
}

void amdgpu_read_sample(int device, struct amdgpu_sample *sample)
{
    memset(sample, 0xff, sizeof *sample); /* all bits set is GPU_UNKNOWN */
    *sample->failed_block = '\0';
    sample->memory_total_bytes = sysfs_number(device, "mem_info_vram_total");
    sample->memory_used_bytes = sysfs_number(device, "mem_info_vram_used");
    sample->access = query(device, sample);
}
