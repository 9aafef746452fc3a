/* The state of InfiniBand and Omni-Path ports.
 *
 * A spare port without a cable is DOWN on a healthy node, and so is the RDMA side of an unplugged
 * Ethernet card. A port is at fault if it was up before, is cabled but not configured, or if the
 * node has no active port at all.
 */
#include <stdio.h>

#include "base/io.h"
#include "health/check.h"

#define FOLDER "sys/class/infiniband"

enum { PORT_DOWN = 1, PORT_INIT, PORT_ARMED, PORT_ACTIVE, PORT_ACTIVE_DEFER };

struct port {
    char name[96]; /* mlx5_0:1 */
    long state;
    bool ethernet;
};

struct ports {
    struct port *at;
    size_t count;
};

static bool read_port(int root, const char *folder, struct port *port, struct check_result *result)
{
    char path[256], line[64], *end;
    snprintf(path, sizeof path, "%s/link_layer", folder);
    port->ethernet =
        file_read_line(root, path, line, sizeof line) == 0 && text_equal(line, "Ethernet");

    snprintf(path, sizeof path, "%s/state", folder);
    int error = file_read_line(root, path, line, sizeof line);
    port->state = strtol(line, &end, 10);
    if (error)
        check_give_up(result, path, error == -ENOENT ? -ENODATA : error);
    else if (*end != ':' || port->state < PORT_DOWN || port->state > PORT_ACTIVE_DEFER)
        check_malformed(result, path);
    return result->status != CHECK_UNKNOWN;
}

static bool read_device(int root, const char *device, struct ports *ports,
                        struct check_result *result)
{
    char folder[160];
    snprintf(folder, sizeof folder, FOLDER "/%.64s/ports", device);
    auto_closedir DIR *numbers = dir_open(root, folder);
    if (!numbers && errno != ENOENT && errno != ENOTDIR) {
        check_give_up(result, folder, -errno);
        return false;
    }
    for (struct dirent *entry; numbers && (entry = dir_next(numbers));) {
        struct port *port = array_push(ports);
        if (!port)
            break;
        snprintf(port->name, sizeof port->name, "%.64s:%.8s", device, entry->d_name);
        snprintf(folder, sizeof folder, FOLDER "/%.64s/ports/%.8s", device, entry->d_name);
        if (!read_port(root, folder, port, result))
            return false;
    }
    return true;
}

/* Each rank on Omni-Path takes one of its adapter's contexts. `sum` is -1 until one is counted. */
static void count_contexts(int root, const char *device, int64_t *sum)
{
    char path[160], line[32];
    int64_t count;
    snprintf(path, sizeof path, FOLDER "/%.64s/nfreectxts", device);
    if (file_read_line(root, path, line, sizeof line) == 0 && text_parse_number(line, &count) == 0)
        *sum = max64(*sum, 0) + min64(count, INT32_MAX);
}

static void report(struct findings *out, const char *port, const char *what, const char *advice)
{
    struct finding *finding =
        findings_add(out, "fabric.link", SEVERITY_FAIL, BLAME_NODE, "port %s %s", port, what);
    finding_advise(finding, "%s", advice);
    finding_set_subject(finding, port);
    finding_note(finding, "port", port);
}

static void judge(const struct ports *ports, const struct names *seen_up, struct findings *out)
{
    static const char cable[] = "Check its cable and its switch port.";
    auto_names struct names present = {0};
    const struct port *first = NULL;
    bool any_active = false;
    array_each (port, ports) {
        names_add(&present, port->name);
        if (!port->ethernet) {
            first = first ? first : port;
            any_active |= port->state >= PORT_ACTIVE;
        }
        if (port->state == PORT_INIT || port->state == PORT_ARMED)
            report(out, port->name,
                   port->state == PORT_INIT ? "is stuck in INIT" : "is stuck in ARMED",
                   "It has a link, but no subnet manager has configured it.");
        else if (port->state == PORT_DOWN && names_has(seen_up, port->name))
            report(out, port->name, "was active and is now DOWN", cable);
    }
    array_each (name, seen_up)
        if (!names_has(&present, *name))
            report(out, *name, "was active and has vanished",
                   "See the kernel log for its adapter.");
    if (first && !any_active && !out->count)
        report(out, first->name, "is DOWN, and no other fabric port is active", cable);
}

static int compare_ports(const void *a, const void *b)
{
    return strcmp(((const struct port *)a)->name, ((const struct port *)b)->name);
}

void fabric_check(struct check_pass *pass, struct check_result *result)
{
    auto_closedir DIR *devices = dir_open(pass->root, FOLDER);
    /* The folder goes when the drivers are unloaded, and the ports have then vanished. */
    bool had_ports = pass->memory && pass->memory->ports_seen_up.count;
    if (!devices && !(errno == ENOENT && had_ports)) {
        check_give_up(result, FOLDER, -errno);
        return;
    }
    struct ports ports = {0};
    bool readable = true;
    int64_t contexts = -1;
    for (struct dirent *entry; devices && readable && (entry = dir_next(devices));) {
        readable = read_device(pass->root, entry->d_name, &ports, result);
        count_contexts(pass->root, entry->d_name, &contexts);
    }

    if (readable) {
        auto_names struct names none = {0};
        struct names *seen_up = pass->memory ? &pass->memory->ports_seen_up : &none;
        array_sort(&ports, compare_ports);
        judge(&ports, seen_up, &result->findings);
        int active = 0;
        array_each (port, &ports) {
            active += port->state >= PORT_ACTIVE;
            /* Containers come and go with virtual Ethernet functions, so those are not missed. */
            if (port->state >= PORT_ACTIVE && !port->ethernet && !names_has(seen_up, port->name))
                names_add(seen_up, port->name);
        }
        check_measure(result, "fabric_ports", (int64_t)ports.count);
        check_measure(result, "fabric_ports_active", active);
        if (contexts >= 0)
            check_measure(result, "fabric_contexts_free", contexts);
        check_describe(result, "%d of %zu ports active", active, ports.count);
    }
    free(ports.at);
}
