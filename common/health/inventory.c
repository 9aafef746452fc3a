/* Reads the node's hardware and versions. */
#include "health/inventory.h"

#include <fcntl.h>

#include "base/io.h"
#include "gpu/facts.h"
#include "health/adapter.h"
#include "procfs/numa.h"
#include "procfs/sysfs.h"

#define KERNEL_PATH "proc/sys/kernel/osrelease"
#define MICROCODE_PATH "sys/devices/system/cpu/cpu0/microcode/version"

/* Memory is rounded down to this, so that a few pages more or less are not a change. */
#define MEMORY_STEP (64 * MB)

const char *const inventory_names[] = {
    "memory_bytes",
    "cpus",
    "gpus",
    "ports",
    "port_mbps",
    "ethernet_mbps",
    "gpu_power_limit_watts",
    "gpu_link_width",
    "kernel",
    "microcode",
    "firmware",
    "adapter_firmware",
    "gpu_driver",
    "gpu_vbios",
};

static void set_amount(json_object *inventory, enum inventory_item item, int64_t amount)
{
    if (amount >= 0)
        json_set_number(inventory, inventory_names[item], amount);
}

static bool set_line(json_object *inventory, const char *name, int root, const char *path)
{
    char line[96], clean[96];
    if (file_read_line(root, path, line, sizeof line) < 0 || !*line)
        return false;
    text_set(clean, line);
    json_set_text(inventory, name, clean);
    return true;
}

/* Leaves out GPU memory, which appears and disappears with its driver. */
static int64_t memory_of(struct check_pass *pass)
{
    const struct meminfo *memory = check_meminfo(pass, NULL);
    struct numa_nodes nodes = {0};
    if (!memory)
        return -1;
    int64_t bytes = memory->installed;
    numa_nodes_read(pass->root_files, pass->root, &nodes);
    array_each (node, &nodes)
        bytes -= node->has_cpus ? 0 : node->bytes;
    free(nodes.at);
    return bytes > 0 ? bytes / MEMORY_STEP * MEMORY_STEP : -1;
}

/* The rate of the fastest link, or -1 if none reports one. */
static int64_t ethernet_rate_of(struct check_pass *pass)
{
    auto_closedir DIR *folder = dir_open(pass->root, "sys/class/net");
    int64_t best = -1;
    char line[32];
    for (struct dirent *entry; folder && (entry = dir_next(folder));)
        if (sysfs_is_wired_ethernet(dirfd(folder), entry->d_name) &&
            adapter_read(pass, line, sizeof line, "sys/class/net/%s/speed", entry->d_name) == 0)
            best = max64(best, sysfs_parse_number(line));
    return best;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void add_version(struct names *versions, const char *text)
{
    char version[96];
    text_set(version, text);
    if (*version && !names_has(versions, version))
        names_add(versions, version);
}

static void set_versions(json_object *inventory, const char *name, struct names *versions)
{
    auto_buf struct buf all = {0};
    array_sort(versions, compare_texts);
    array_each (version, versions) {
        buf_separate(&all, " and ");
        buf_puts(&all, *version);
    }
    if (all.length)
        json_set_text(inventory, name, buf_text(&all));
}

static void set_fabric(json_object *inventory, struct check_pass *pass)
{
    auto_ports struct ports ports = {0};
    int error = adapter_read_ports(pass, &ports);
    if (error && error != -ENOENT)
        return;
    auto_names struct names versions = {0};
    int64_t active = 0, rated = 0, rates = 0;
    array_each (port, &ports) {
        char line[64];
        if (port->ethernet || port->state < PORT_ACTIVE)
            continue;
        active++;
        rated += port->rate > 0;
        rates += port->rate;
        if (adapter_read(pass, line, sizeof line, "%s/../../fw_ver", port->folder) >= 0)
            add_version(&versions, line);
    }
    set_amount(inventory, INVENTORY_PORTS, active);
    /* The mean, since one node can have fast ports for MPI and slow ones for storage. */
    set_amount(inventory, INVENTORY_PORT_RATE, rated ? rates / rated : -1);
    set_versions(inventory, inventory_names[INVENTORY_ADAPTER_FIRMWARE], &versions);
}

static int64_t least_known(int64_t least, int64_t value)
{
    return value > 0 && (least < 0 || value < least) ? value : least;
}

void inventory_add_gpus(json_object *inventory, const struct gpu_facts *facts)
{
    auto_names struct names models = {0}, drivers = {0}, vbioses = {0};
    int64_t power_limit = -1, width = -1;
    array_each (gpu, facts) {
        add_version(&models, gpu->name);
        add_version(&drivers, gpu->driver_version);
        add_version(&vbioses, gpu->vbios);
        power_limit = least_known(power_limit, gpu->power_limit_milliwatts / 1000);
        width = least_known(width, gpu->pcie_width);
    }
    set_versions(inventory, "gpu_model", &models);
    set_versions(inventory, inventory_names[INVENTORY_GPU_DRIVER], &drivers);
    set_versions(inventory, inventory_names[INVENTORY_GPU_VBIOS], &vbioses);
    set_amount(inventory, INVENTORY_GPU_POWER_LIMIT, power_limit);
    set_amount(inventory, INVENTORY_GPU_LINK_WIDTH, width);
}

/* The kernel generates cpuinfo as it is read, so only the first CPU's part is read. */
static void set_microcode(json_object *inventory, int root)
{
    char text[512];
    auto_close int fd = openat(root, "proc/cpuinfo", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    text[fd < 0 ? 0 : max64(read(fd, text, sizeof text - 1), 0)] = '\0';
    char *line = strstr(text, "\nmicrocode");
    char *value = line ? strstr(line, "0x") : NULL;
    if (!value)
        return;
    value[2 + strspn(value + 2, "0123456789abcdef")] = '\0';
    json_set_text(inventory, inventory_names[INVENTORY_MICROCODE], value);
}

json_object *inventory_read(struct check_pass *pass)
{
    int root = pass->root;
    auto_ranges struct ranges cpus = {0};
    json_object *inventory = json_object_new_object();
    set_line(inventory, "product", root, "sys/class/dmi/id/product_name");
    set_amount(inventory, INVENTORY_MEMORY, memory_of(pass));
    set_amount(inventory, INVENTORY_CPUS, sysfs_online_cpus(pass->root_files, root, &cpus));
    set_amount(inventory, INVENTORY_GPUS, sysfs_count_gpus(root));
    set_amount(inventory, INVENTORY_ETHERNET_RATE, ethernet_rate_of(pass));
    set_fabric(inventory, pass);
    set_line(inventory, inventory_names[INVENTORY_KERNEL], root, KERNEL_PATH);
    set_line(inventory, inventory_names[INVENTORY_FIRMWARE], root, "sys/class/dmi/id/bios_version");
    if (!set_line(inventory, inventory_names[INVENTORY_MICROCODE], root, MICROCODE_PATH))
        set_microcode(inventory, root);
    return inventory;
}

uint64_t inventory_digest(struct check_pass *pass, const struct gpu_facts *facts)
{
    static const char *const paths[] = {KERNEL_PATH, MICROCODE_PATH};
    uint64_t digest = TEXT_HASH_START;
    for (size_t i = 0; i < COUNT(paths); i++) {
        char line[96];
        if (file_cache_read_line(pass->root_files, pass->root, paths[i], line, sizeof line) >= 0)
            digest = text_hash(digest, line, strlen(line) + 1);
    }
    array_each (gpu, facts)
        digest = text_hash(digest, gpu->driver_version, strlen(gpu->driver_version) + 1);
    return digest;
}
