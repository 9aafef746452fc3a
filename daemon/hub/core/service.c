#include "hub/core/service.h"

struct service hub_service;

static void on_timer(evutil_socket_t fd, short what, void *callback)
{
    (void)fd, (void)what;
    ((void (*)(void))callback)();
}

struct event *hub_timer(void (*callback)(void))
{
    return xalloc(evtimer_new(hub_service.base, on_timer, (void *)callback));
}
