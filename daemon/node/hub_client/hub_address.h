/* Resolves the hub's host name for libcurl. libcurl's own resolver runs in a thread, but waits for
 * that thread when a request times out, which would block the event loop while DNS or LDAP hangs.
 */
#pragma once

#include "client/call.h"

/* Gives a prepared call the hub's cached addresses. With `hub_is_down` they are refreshed sooner,
 * since the name may have moved. -EHOSTUNREACH, with the call's error set, if there are none. */
int hub_address_apply(struct call *call, const struct config *config, bool hub_is_down);
