#include "health/ports.h"

#include <stdio.h>

#include "base/io.h"
#include "health/adapter.h"

/* "100 Gb/sec (4X EDR)" */
static void read_rate(struct check_pass *pass, struct port *port)
{
    char line[64], *end;
    adapter_read(pass, line, sizeof line, "%s/rate", port->folder);
    double rate = strtod(line, &end);
    const char *width = text_after(end, " Gb/sec (");
    if (width && rate > 0 && rate < 1e6) {
        port->rate = (int64_t)(rate * 1000);
        port->lanes = strtol(width, NULL, 10);
    }
}

static bool read_port(struct check_pass *pass, struct port *port, struct check_result *result)
{
    char path[256], line[64], *end;
    snprintf(path, sizeof path, "%s/link_layer", port->folder);
    port->ethernet =
        file_read_line(pass->root, path, line, sizeof line) == 0 && text_equal(line, "Ethernet");

    snprintf(path, sizeof path, "%s/state", port->folder);
    int error = adapter_read(pass, line, sizeof line, "%s", path);
    port->state = strtol(line, &end, 10);
    if (error)
        check_set_unknown(result, path, error == -ENOENT ? -ENODATA : error);
    else if (*end != ':' || port->state < PORT_DOWN || port->state > PORT_ACTIVE_DEFER)
        check_malformed(result, path);
    else if (port->state >= PORT_ACTIVE && !port->ethernet)
        read_rate(pass, port);
    return result->status != CHECK_UNKNOWN;
}

static bool read_device(struct check_pass *pass, const char *device, struct ports *ports,
                        struct check_result *result)
{
    char folder[160];
    snprintf(folder, sizeof folder, PORTS_FOLDER "/%.64s/ports", device);
    auto_closedir DIR *numbers = dir_open(pass->root, folder);
    if (!numbers && errno != ENOENT && errno != ENOTDIR) {
        check_set_unknown(result, folder, -errno);
        return false;
    }
    for (struct dirent *entry; numbers && (entry = dir_next(numbers));) {
        struct port *port = array_push(ports);
        if (!port)
            break;
        snprintf(port->name, sizeof port->name, "%.64s:%.8s", device, entry->d_name);
        snprintf(port->folder, sizeof port->folder, PORTS_FOLDER "/%.64s/ports/%.8s", device,
                 entry->d_name);
        if (!read_port(pass, port, result))
            return false;
    }
    return true;
}

static int compare_ports(const void *a, const void *b)
{
    return strcmp(((const struct port *)a)->name, ((const struct port *)b)->name);
}

bool ports_read(struct check_pass *pass, struct ports *ports, struct check_result *result)
{
    auto_closedir DIR *devices = dir_open(pass->root, PORTS_FOLDER);
    if (!devices) {
        check_set_unknown(result, PORTS_FOLDER, -errno);
        return false;
    }
    for (struct dirent *entry; (entry = dir_next(devices));) {
        names_add(&ports->devices, entry->d_name);
        if (!read_device(pass, entry->d_name, ports, result))
            return false;
    }
    array_sort(ports, compare_ports);
    return true;
}

void ports_free(struct ports *ports)
{
    free(ports->at);
    names_free(&ports->devices);
    *ports = (struct ports){0};
}

struct label port_rate_text(int64_t rate)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%g Gb/s", (double)rate / 1000);
    return label;
}
