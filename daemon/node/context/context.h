/* What every module of rollcalld may read: the event loop, the config, and which node this is. */
#pragma once

#include "binding/machine.h"
#include "lib/service.h"

/* Reads the topology. `name` is NULL to use the host name. The service must outlive the context. */
void context_open(struct service *service, const char *name);

/* Frees the topology. */
void context_close(void);

/* The daemon's event loop, for workers and events. */
struct service *node_service(void);

/* The current config. A reload frees its strings. */
const struct config *node_config(void);

/* This node's name in Slurm. */
const char *node_name(void);

/* The CPU topology. It has no cores if hwloc could not read it. */
const struct machine *node_machine(void);

/* When this daemon started, on the wall clock. */
int64_t node_started(void);

/* Opens the folder that holds proc/, sys/ and dev/. The caller closes it. */
int node_open_root(void);

/* Makes a one-shot timer whose callback takes no argument. Free it with event_free(). */
struct event *node_timer(void (*callback)(void));
