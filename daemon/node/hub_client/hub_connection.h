/* A node's end of its link to the hub (lib/frame.h), on an event loop. It connects, has the hub
 * prove its key, and logs in; then it carries frames. None of these steps blocks. */
#pragma once

#include <event2/event.h>

#include "config/config.h"
#include "lib/frame.h"

/* The id of the link's own requests. Its owner uses the others. */
#define LINK_OWN_ID 0

/* A link's calls to its owner, which may send from any of them. */
struct hub_connection_callbacks {
    void (*on_ready)(void *context);                            /* it has logged in */
    void (*on_frame)(void *context, const struct frame *frame); /* the frame is borrowed */
    void (*on_closed)(void *context, const char *why);          /* or it could not be opened */
};

struct hub_connection;

/* A closed link. `config` and `callbacks` must outlive it. */
struct hub_connection *hub_connection_new(struct event_base *base, const struct config *config,
                                          const struct hub_connection_callbacks *callbacks,
                                          void *context);

/* Whether it has logged in, to the hub that the config now names. If not, it is opened, and one
 * of `on_ready` and `on_closed` follows from the event loop. */
bool hub_connection_ensure(struct hub_connection *link);

/* Sends a frame on a link that is ready. A failure is reported from the event loop. */
void hub_connection_send(struct hub_connection *link, const struct frame *frame);

/* Closes it, and calls `on_closed`. */
PRINTF(2) void hub_connection_close(struct hub_connection *link, const char *why, ...);

/* Frees it without a call. */
void hub_connection_free(struct hub_connection *link);
