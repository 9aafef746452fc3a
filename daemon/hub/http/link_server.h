/* The hub's end of the nodes' links (lib/frame.h). Each frame becomes a request for the handler of
 * the matching route. Until root has logged in on a link, it takes only that and LINK_KEY. */
#pragma once

#include "hub/http/certificate.h"
#include "hub/http/request.h"

/* Starts serving. Both arguments must outlive it. Logs its own failure. */
int link_server_open(const struct route *routes, const struct certificate *certificate);

/* How many more links should start now. Handshakes and logins in progress cost memory, and users'
 * credentials wait behind theirs. */
int64_t link_server_room(void);

/* For how long more links have had something to read than one turn serves. */
int64_t link_server_delay(void);

/* Takes ownership of a connection that has asked for LINK_PROTOCOL. */
void link_server_accept(int fd);

/* Closes the links. No request may be open. */
void link_server_close(void);
