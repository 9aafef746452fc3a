#include "node/context/context.h"

#include <fcntl.h>

#include "base/clock.h"

static struct {
    struct service *service;
    char name[MAX_HOST_NAME + 1];
    struct machine machine;
    int64_t started;
} context;

void context_open(struct service *service, const char *name)
{
    context.service = service;
    context.started = clock_wall();
    if (name)
        text_set(context.name, name);
    else
        gethostname(context.name, sizeof context.name - 1);
    /* hwloc's plugins are for GPUs and PCI, and take most of its time and memory. */
    setenv("HWLOC_PLUGINS_PATH", "/nonexistent", 0);
    if (machine_load(&context.machine, NULL) < 0)
        log_warning("hwloc cannot read this machine's topology; binding will not be checked");
}

void context_close(void)
{
    machine_free(&context.machine);
}

struct service *node_service(void)
{
    return context.service;
}

const struct config *node_config(void)
{
    return &context.service->config;
}

const char *node_name(void)
{
    return context.name;
}

const struct machine *node_machine(void)
{
    return &context.machine;
}

int64_t node_started(void)
{
    return context.started;
}

int node_open_root(void)
{
    return open(node_config()->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void on_timer(evutil_socket_t fd, short what, void *callback)
{
    (void)fd, (void)what;
    ((void (*)(void))callback)();
}

struct event *node_timer(void (*callback)(void))
{
    return timer_new(context.service, on_timer, (void *)callback);
}
