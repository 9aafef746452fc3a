/* The hub's addresses. Its name is resolved through base/lookup.h, since getaddrinfo() would block
 * the event loop while DNS or LDAP hangs. */
#pragma once

#include <netinet/in.h>

#include "config/config.h"

#define MAX_HUB_ADDRESSES 8

/* An address and port. */
union hub_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* The hub's name or address, without port or brackets. The caller frees it. */
char *hub_host(const struct config *config);

/* Fills in up to MAX_HUB_ADDRESSES, and returns how many. With `hub_is_down` cached ones are
 * refreshed sooner, since the name may have moved. */
size_t hub_addresses(const struct config *config, bool hub_is_down, union hub_address *out);
