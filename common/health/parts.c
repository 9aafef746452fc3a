#include "health/parts.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "health/part_list.h"
#include "health/smbios.h"
#include "procfs/sysfs.h"

#define PCI_ADDRESS "+([0-9a-f]):[0-9a-f][0-9a-f]:[0-9a-f][0-9a-f].[0-7]"
#define MAX_SMBIOS_BYTES MB
#define VPD_BYTES 512 /* holds the read-only fields; a card takes about 1 ms for each 4 bytes */
#define VPD_NAME 0x82
#define VPD_READ_ONLY 0x90
#define VPD_HEADER 3
#define SCSI_PAGE_HEADER 4

struct survey {
    int root;
    struct buf smbios;
    struct hardware_parts *parts;
};

static void append_file(char *field, size_t size, int folder, const char *path)
{
    char line[256];
    if (file_read_line(folder, path, line, sizeof line) >= 0)
        part_append_text(field, size, line);
}
#define APPEND_FILE(field, folder, path) append_file(field, sizeof(field), folder, path)

static size_t read_start(int folder, const char *path, unsigned char *bytes, size_t size)
{
    auto_close int fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? 0 : (size_t)max64(read(fd, bytes, size), 0);
}

static int open_folder(int parent, const char *path)
{
    return openat(parent, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int compare_names(const void *a, const void *b)
{
    return hostlist_compare(*(char *const *)a, *(char *const *)b);
}

/* The entries of a folder that match a pattern, in natural order. */
static struct names list(int parent, const char *path, const char *pattern)
{
    struct names names = {0};
    auto_closedir DIR *folder = dir_open(parent, path);
    for (struct dirent *entry; folder && (entry = dir_next(folder));)
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0)
            names_add(&names, entry->d_name);
    array_sort(&names, compare_names);
    return names;
}

/* A slot's address is "DOMAIN:BUS:DEVICE", or "DOMAIN:BUS" for the whole bus. */
static void find_slot(const struct survey *survey, const char *address, struct hardware_part *part)
{
    part_append(part->slot, text_or(smbios_slot(&survey->smbios, address), ""));
    auto_names struct names slots = list(survey->root, "sys/bus/pci/slots", "*");
    array_each (slot, &slots) {
        char line[32];
        auto_free char *path = text_format("sys/bus/pci/slots/%s/address", *slot);
        if (!*part->slot && file_read_line(survey->root, path, line, sizeof line) >= 0 && *line &&
            text_after(address, line))
            part_append(part->slot, *slot);
    }
}

/* Sets the PCI address from a device's path. The slot is its own, or the nearest bridge's. */
static void locate(const struct survey *survey, int folder, const char *device,
                   struct hardware_part *part)
{
    auto_free char *link = text_format("/proc/self/fd/%d/%s", folder, device);
    auto_free char *path = file_real_path(link);
    if (!path)
        path = text_format("/%s", part->address);
    for (char *slash; !*part->slot && (slash = strrchr(path, '/')); *slash = '\0') {
        if (fnmatch(PCI_ADDRESS, slash + 1, FNM_EXTMATCH) != 0)
            continue;
        if (!*part->address)
            text_set(part->address, slash + 1);
        find_slot(survey, slash + 1, part);
    }
}

static void add_enclosure(const struct survey *survey, const char *kind, const char *prefix)
{
    auto_close int dmi = open_folder(survey->root, "sys/class/dmi/id");
    bool system = text_equal(kind, "system");
    auto_free char *vendor = text_format("%s_vendor", system ? "sys" : prefix);
    auto_free char *name = text_format("%s_name", prefix);
    auto_free char *serial = text_format("%s_serial", prefix);
    auto_free char *id = text_format("%s_%s", prefix, system ? "uuid" : "asset_tag");
    struct hardware_part *part = part_list_add(survey->parts, kind, "");
    APPEND_FILE(part->model, dmi, vendor);
    APPEND_FILE(part->model, dmi, name);
    APPEND_FILE(part->serial, dmi, serial);
    APPEND_FILE(part->id, dmi, id);
    if (system) {
        APPEND_FILE(part->firmware, dmi, "bios_version");
        APPEND_FILE(part->firmware, dmi, "bios_date");
    }
    if (!*part->model && !*part->serial)
        survey->parts->count--;
}

static void add_gpu(const struct survey *survey, const struct gpu *gpu)
{
    auto_free char *name =
        gpu->index < 0 ? xstrdup("GPU") : text_format("GPU %lld", (long long)gpu->index);
    auto_free char *device = text_format("sys/bus/pci/devices/%s", gpu->pci);
    struct hardware_part *part = part_list_add(survey->parts, "gpu", name);
    part_append(part->address, gpu->pci);
    part_append(part->model, gpu->name);
    part_append(part->serial, gpu->serial);
    part_append(part->id, gpu->uuid);
    part_append(part->firmware, gpu->vbios);
    locate(survey, survey->root, device, part);
}

static void append_bytes(char *field, size_t size, const unsigned char *bytes, size_t length)
{
    auto_free char *text = text_copy_prefix((const char *)bytes, length);
    part_append_text(field, size, text);
}

/* PCI's Vital Product Data: tags with a 16-bit length. The read-only tag holds fields with a
 * two-letter key and an 8-bit length. */
static void read_vpd(int folder, struct hardware_part *part)
{
    unsigned char vpd[VPD_BYTES];
    size_t end = read_start(folder, "device/vpd", vpd, sizeof vpd), at = 0;
    if (end > VPD_HEADER && vpd[0] == VPD_NAME)
        at = VPD_HEADER + vpd[1] + ((size_t)vpd[2] << 8);
    if (!at || at + VPD_HEADER > end || vpd[at] != VPD_READ_ONLY)
        return;
    end = (size_t)min64((int64_t)end, (int64_t)at + VPD_HEADER + vpd[at + 1] + (vpd[at + 2] << 8));
    for (at += VPD_HEADER; at + VPD_HEADER <= end && at + VPD_HEADER + vpd[at + 2] <= end;
         at += VPD_HEADER + vpd[at + 2]) {
        if (memcmp(vpd + at, "PN", 2) == 0)
            append_bytes(part->model, sizeof part->model, vpd + at + VPD_HEADER, vpd[at + 2]);
        else if (memcmp(vpd + at, "SN", 2) == 0)
            append_bytes(part->serial, sizeof part->serial, vpd + at + VPD_HEADER, vpd[at + 2]);
    }
}

static bool read_adapter(const struct survey *survey, int folder, struct hardware_part *part)
{
    APPEND_FILE(part->model, folder, "hca_type");
    APPEND_FILE(part->model, folder, "board_id");
    APPEND_FILE(part->id, folder, "node_guid");
    APPEND_FILE(part->firmware, folder, "fw_ver");
    read_vpd(folder, part);
    if (!*part->serial)
        APPEND_FILE(part->serial, folder, "serial"); /* hfi1 */
    locate(survey, folder, "device", part);
    return true;
}

static bool read_ethernet(const struct survey *survey, int folder, struct hardware_part *part)
{
    APPEND_FILE(part->id, folder, "address");
    locate(survey, folder, "device", part);
    return *part->address && sysfs_number(folder, "type") == 1; /* ARPHRD_ETHER */
}

static bool read_nvme(const struct survey *survey, int folder, struct hardware_part *part)
{
    APPEND_FILE(part->model, folder, "model");
    APPEND_FILE(part->serial, folder, "serial");
    APPEND_FILE(part->firmware, folder, "firmware_rev");
    locate(survey, folder, "device", part);
    return *part->address; /* one over a fabric is not the node's */
}

static bool read_scsi(const struct survey *survey, int folder, struct hardware_part *part)
{
    (void)survey;
    unsigned char page[SCSI_PAGE_HEADER + sizeof part->serial];
    size_t length = read_start(folder, "device/vpd_pg80", page, sizeof page);
    if (length > SCSI_PAGE_HEADER)
        append_bytes(part->serial, sizeof part->serial, page + SCSI_PAGE_HEADER,
                     length - SCSI_PAGE_HEADER);
    APPEND_FILE(part->model, folder, "device/vendor");
    APPEND_FILE(part->model, folder, "device/model");
    APPEND_FILE(part->firmware, folder, "device/rev");
    auto_names struct names bays = list(folder, "device", "enclosure_device:*");
    if (bays.count)
        part_append(part->slot, strchr(bays.at[0], ':') + 1);
    return true;
}

/* `read` returns false for a device that is no part. */
static const struct device_class {
    const char *kind, *folder, *pattern;
    bool (*read)(const struct survey *survey, int folder, struct hardware_part *part);
} classes[] = {
    {"adapter", "sys/class/infiniband", "*", read_adapter},
    {"ethernet", "sys/class/net", "*", read_ethernet},
    {"disk", "sys/class/nvme", "nvme*", read_nvme},
    {"disk", "sys/block", "sd*", read_scsi},
};

static void add_devices(const struct survey *survey, const struct device_class *class)
{
    auto_names struct names names = list(survey->root, class->folder, class->pattern);
    array_each (name, &names) {
        auto_free char *path = text_format("%s/%s", class->folder, *name);
        auto_close int folder = open_folder(survey->root, path);
        if (folder < 0 || faccessat(folder, "device/physfn", F_OK, 0) == 0) /* a virtual function */
            continue;
        if (!class->read(survey, folder, part_list_add(survey->parts, class->kind, *name)))
            survey->parts->count--;
    }
}

void parts_read(int root, const struct gpu_facts *gpus, struct hardware_parts *parts)
{
    struct survey survey = {root, .parts = parts};
    file_read(root, "sys/firmware/dmi/tables/DMI", MAX_SMBIOS_BYTES, &survey.smbios);
    add_enclosure(&survey, "system", "product");
    add_enclosure(&survey, "board", "board");
    add_enclosure(&survey, "chassis", "chassis");
    smbios_add_parts(&survey.smbios, parts);
    array_each (gpu, gpus)
        if (*gpu->pci)
            add_gpu(&survey, gpu);
    for (size_t i = 0; i < COUNT(classes); i++)
        add_devices(&survey, &classes[i]);
    parts->count = (size_t)min64((int64_t)parts->count, MAX_HARDWARE_PARTS);
    buf_free(&survey.smbios);
}

/* `place` is a folder of the controller's, and `prefix` starts the names of its counts. */
static void add_memory_errors(int edac, const char *place, const char *prefix, const char *label,
                              struct names *errors)
{
    int64_t corrected = max64(sysfs_number(edac, "%s/%s_ce_count", place, prefix), 0),
            uncorrected = max64(sysfs_number(edac, "%s/%s_ue_count", place, prefix), 0);
    auto_free char *path = text_format("%s/%s", place, label);
    char name[96] = "";
    APPEND_FILE(name, edac, path);
    if ((corrected || uncorrected) && errors->count < MAX_MEMORY_ERRORS)
        names_printf(errors, "%s (%s): %lld corrected, %lld uncorrected", text_or(name, "no label"),
                     place, (long long)corrected, (long long)uncorrected);
}

void parts_read_memory_errors(int root, struct names *errors)
{
    auto_close int edac = open_folder(root, "sys/devices/system/edac/mc");
    auto_names struct names controllers = list(edac, ".", "mc[0-9]*");
    array_each (controller, &controllers) {
        auto_names struct names dimms = list(edac, *controller, "@(dimm|rank)[0-9]*");
        auto_names struct names rows = list(edac, *controller, "csrow[0-9]*");
        array_each (entry, dimms.count ? &dimms : &rows) {
            auto_free char *place = text_format("%s/%s", *controller, *entry);
            auto_names struct names labels = list(edac, place, "?(ch+([0-9])_)dimm_label");
            array_each (label, &labels) {
                auto_free char *prefix = text_copy_prefix(*label, strcspn(*label, "_"));
                add_memory_errors(edac, place, prefix, *label, errors);
            }
        }
    }
}
