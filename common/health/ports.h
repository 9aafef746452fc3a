/* The InfiniBand, Omni-Path and RoCE ports of a node. */
#pragma once

#include "health/check.h"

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

struct ports {
    struct port *at; /* sorted by name */
    size_t count;
    struct names devices;
};

#define auto_ports CLEANUP(ports_free)

/* If it is false, the result is already skipped or unknown. */
bool ports_read(struct check_pass *pass, struct ports *ports, struct check_result *result);
void ports_free(struct ports *ports);

/* "100 Gb/s" */
struct label port_rate_text(int64_t rate);
