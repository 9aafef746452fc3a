/* The InfiniBand, Omni-Path and RoCE ports of a node. */
#pragma once

#include "base/hostlist.h"
#include "base/text.h"

#define PORTS_FOLDER "sys/class/infiniband"

enum { PORT_DOWN = 1, PORT_INIT, PORT_ARMED, PORT_ACTIVE, PORT_ACTIVE_DEFER };

struct port {
    char name[80];    /* mlx5_0:1 */
    char folder[112]; /* under the root */
    long state;
    bool ethernet;
    int64_t rate; /* in Mb/s; 0 if it is not active or does not say */
    long lanes;
};

/* Start it as {0}. */
struct ports {
    struct port *at; /* sorted by name */
    size_t count;
    struct names devices;
    char last_path[160]; /* after an error, the file or folder that caused it */
};

#define auto_ports CLEANUP(ports_free)

/* Reads the first line of a file under the root. The adapter's firmware serves it, so it can block.
 */
typedef int port_file_reader(void *context, const char *path, char *line, size_t size);

/* -ENOENT if there is no PORTS_FOLDER under `root`, and -EBADMSG for a malformed state. */
int ports_read(struct ports *ports, int root, port_file_reader *read_file, void *context);

/* Frees the list. */
void ports_free(struct ports *ports);

/* Formats a rate in Mb/s, such as "100 Gb/s". */
struct label port_rate_text(int64_t rate);
