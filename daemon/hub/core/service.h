/* What all of the hub's modules share: the event loop and the config. */
#pragma once

#include "lib/service.h"

/* The hub's event loop, config and lock. main() opens it before any module. */
extern struct service hub_service;

/* The config in use. A reload replaces it, so do not keep pointers into it. */
static inline const struct config *hub_config(void)
{
    return &hub_service.config;
}

/* A one-shot timer on the hub's event loop. The caller frees it with event_free(). */
struct event *hub_timer(void (*callback)(void));
