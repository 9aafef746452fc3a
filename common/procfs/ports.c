/* Reads sys/class/infiniband. */
#include "procfs/ports.h"

#include <stdio.h>

#include "base/io.h"

struct scan {
    struct ports *ports;
    int root;
    port_file_reader *read_file;
    void *context;
};

/* "100 Gb/sec (4X EDR)" */
static void parse_rate(const char *line, struct port *port)
{
    char *end;
    double rate = strtod(line, &end);
    const char *width = text_after(end, " Gb/sec (");
    if (width && rate > 0 && rate < 1e6) {
        port->rate = (int64_t)(rate * 1000);
        port->lanes = strtol(width, NULL, 10);
    }
}

static int read_port(const struct scan *scan, struct port *port)
{
    char *path = scan->ports->last_path, line[64], *end;
    size_t size = sizeof scan->ports->last_path;
    snprintf(path, size, "%s/link_layer", port->folder);
    port->ethernet =
        file_read_line(scan->root, path, line, sizeof line) == 0 && text_equal(line, "Ethernet");

    snprintf(path, size, "%s/state", port->folder);
    int error = scan->read_file(scan->context, path, line, sizeof line);
    if (error)
        return error == -ENOENT ? -ENODATA : error;
    port->state = strtol(line, &end, 10);
    if (*end != ':' || port->state < PORT_DOWN || port->state > PORT_ACTIVE_DEFER)
        return -EBADMSG;

    snprintf(path, size, "%s/rate", port->folder);
    if (port->state >= PORT_ACTIVE && !port->ethernet &&
        scan->read_file(scan->context, path, line, sizeof line) == 0)
        parse_rate(line, port);
    return 0;
}

static int read_device(const struct scan *scan, const char *device)
{
    struct ports *ports = scan->ports;
    snprintf(ports->last_path, sizeof ports->last_path, PORTS_FOLDER "/%.64s/ports", device);
    auto_closedir DIR *numbers = dir_open(scan->root, ports->last_path);
    if (!numbers)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    int error = 0;
    for (struct dirent *entry; !error && (entry = dir_next(numbers));) {
        struct port *port = array_push(ports);
        if (!port)
            return -ENOMEM;
        snprintf(port->name, sizeof port->name, "%.64s:%.8s", device, entry->d_name);
        snprintf(port->folder, sizeof port->folder, PORTS_FOLDER "/%.64s/ports/%.8s", device,
                 entry->d_name);
        error = read_port(scan, port);
    }
    return error;
}

static int compare_ports(const void *a, const void *b)
{
    return strcmp(((const struct port *)a)->name, ((const struct port *)b)->name);
}

int ports_read(struct ports *ports, int root, port_file_reader *read_file, void *context)
{
    struct scan scan = {ports, root, read_file, context};
    text_set(ports->last_path, PORTS_FOLDER);
    auto_closedir DIR *devices = dir_open(root, PORTS_FOLDER);
    int error = devices ? 0 : -errno;
    for (struct dirent *entry; devices && !error && (entry = dir_next(devices));) {
        error = names_add(&ports->devices, entry->d_name);
        if (!error)
            error = read_device(&scan, entry->d_name);
    }
    array_sort(ports, compare_ports);
    return error;
}

void ports_free(struct ports *ports)
{
    free(ports->at);
    names_free(&ports->devices);
}

struct label port_rate_text(int64_t rate)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%g Gb/s", (double)rate / 1000);
    return label;
}
