#include "health/inventory.h"

#include <fcntl.h>

#include "base/io.h"
#include "health/adapter.h"
#include "health/ports.h"
#include "procfs/meminfo.h"
#include "procfs/numa.h"

/* Keeps a few pages more or less from being news. */
#define MEMORY_STEP (64 * MB)

const char *const inventory_names[] = {
    "memory_bytes",  "cpus",   "gpus",      "ports",    "port_mbps",
    "ethernet_mbps", "kernel", "microcode", "firmware", "adapter_firmware",
};

static void set_amount(json_object *traits, enum inventory_item trait, int64_t amount)
{
    if (amount >= 0)
        json_set_number(traits, inventory_names[trait], amount);
}

static bool set_line(json_object *traits, const char *name, int root, const char *path)
{
    char line[96], clean[96];
    if (file_read_line(root, path, line, sizeof line) < 0 || !*line)
        return false;
    text_set(clean, line);
    json_set_text(traits, name, clean);
    return true;
}

/* Without that of GPUs, which comes and goes with their driver. */
static int64_t memory_of(int root)
{
    auto_buf struct buf text = {0};
    struct meminfo memory = {0};
    struct numa_nodes nodes = {0};
    if (file_read(root, "proc/meminfo", MAX_KERNEL_FILE_BYTES, &text) < 0 ||
        meminfo_parse(buf_text(&text), &memory) < 0)
        return -1;
    int64_t bytes = memory.installed;
    numa_nodes_read(root, &nodes);
    array_each (node, &nodes)
        bytes -= node->has_cpus ? 0 : node->bytes;
    free(nodes.at);
    return bytes > 0 ? bytes / MEMORY_STEP * MEMORY_STEP : -1;
}

static int64_t cpus_of(int root)
{
    auto_ranges struct ranges online = {0};
    char line[4096];
    if (file_read_line(root, "sys/devices/system/cpu/online", line, sizeof line) < 0 ||
        ranges_parse(&online, line) < 0 || !online.count)
        return -1;
    return (int64_t)ranges_size(&online);
}

/* Each is an entry named by its PCI address. */
static int64_t gpus_of(int root)
{
    static const char *const folders[] = {"proc/driver/nvidia/gpus", "sys/bus/pci/drivers/amdgpu",
                                          "sys/bus/pci/drivers/i915", "sys/bus/pci/drivers/xe"};
    int64_t count = 0;
    for (size_t i = 0; i < COUNT(folders); i++) {
        auto_closedir DIR *folder = dir_open(root, folders[i]);
        for (struct dirent *entry; folder && (entry = dir_next(folder));)
            count += strchr(entry->d_name, ':') != NULL;
    }
    return count;
}

/* Of the fastest link; -1 if none says. */
static int64_t ethernet_rate_of(struct check_pass *pass)
{
    auto_closedir DIR *folder = dir_open(pass->root, "sys/class/net");
    int64_t best = -1;
    char line[32];
    for (struct dirent *entry; folder && (entry = dir_next(folder));)
        if (ethernet_is_wired(dirfd(folder), entry->d_name) &&
            adapter_read(pass, line, sizeof line, "sys/class/net/%s/speed", entry->d_name) == 0)
            best = max64(best, gauge_parse(line));
    return best;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void set_fabric(json_object *traits, struct check_pass *pass)
{
    auto_ports struct ports ports = {0};
    struct check_result result = {0};
    if (!ports_read(pass, &ports, &result) && result.status == CHECK_UNKNOWN)
        return;
    auto_names struct names versions = {0};
    int64_t active = 0, rated = 0, rates = 0;
    array_each (port, &ports) {
        char line[64], version[64];
        if (port->ethernet || port->state < PORT_ACTIVE)
            continue;
        active++;
        rated += port->rate > 0;
        rates += port->rate;
        if (adapter_read(pass, line, sizeof line, "%s/../../fw_ver", port->folder) < 0)
            continue;
        text_set(version, line);
        if (!names_has(&versions, version))
            names_add(&versions, version);
    }
    set_amount(traits, INVENTORY_PORTS, active);
    /* The mean, since one node can have fast ports for MPI and slow ones for storage. */
    set_amount(traits, INVENTORY_PORT_RATE, rated ? rates / rated : -1);
    auto_buf struct buf all = {0};
    array_sort(&versions, compare_texts);
    array_each (version, &versions) {
        buf_separate(&all, " and ");
        buf_puts(&all, *version);
    }
    if (all.length)
        json_set_text(traits, inventory_names[INVENTORY_ADAPTER_FIRMWARE], buf_text(&all));
}

/* The kernel makes cpuinfo as it is read, so this costs one CPU's worth. */
static void set_microcode(json_object *traits, int root)
{
    char text[512];
    auto_close int fd = openat(root, "proc/cpuinfo", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    text[fd < 0 ? 0 : max64(read(fd, text, sizeof text - 1), 0)] = '\0';
    char *line = strstr(text, "\nmicrocode");
    char *value = line ? strstr(line, "0x") : NULL;
    if (!value)
        return;
    value[2 + strspn(value + 2, "0123456789abcdef")] = '\0';
    json_set_text(traits, inventory_names[INVENTORY_MICROCODE], value);
}

json_object *inventory_read(struct check_pass *pass)
{
    int root = pass->root;
    json_object *traits = json_object_new_object();
    set_line(traits, "product", root, "sys/class/dmi/id/product_name");
    set_amount(traits, INVENTORY_MEMORY, memory_of(root));
    set_amount(traits, INVENTORY_CPUS, cpus_of(root));
    set_amount(traits, INVENTORY_GPUS, gpus_of(root));
    set_amount(traits, INVENTORY_ETHERNET_RATE, ethernet_rate_of(pass));
    set_fabric(traits, pass);
    set_line(traits, inventory_names[INVENTORY_KERNEL], root, "proc/sys/kernel/osrelease");
    set_line(traits, inventory_names[INVENTORY_FIRMWARE], root, "sys/class/dmi/id/bios_version");
    if (!set_line(traits, inventory_names[INVENTORY_MICROCODE], root,
                  "sys/devices/system/cpu/cpu0/microcode/version"))
        set_microcode(traits, root);
    return traits;
}
