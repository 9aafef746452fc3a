/* Tickets, with which a node that has logged in resumes its link by a TLS 1.3 pre-shared key, with
 * no signature and no credential. They outlive a restart, when all nodes connect at once.
 *
 * A ticket's name is EXPIRES.RANDOM, and its key is an HMAC of that and the hub's pin. So the hub
 * stores nothing, and a new hub.key or site certificate revokes them all. Times are wall times. */
#pragma once

#include "hub/http/certificate.h"
#include "proto/login.h"

/* A new ticket, for AUTH_TOKEN_LIFETIME. The caller frees it. Empty if there is no randomness. */
struct link_ticket ticket_issue(const struct certificate *certificate, int64_t now);

/* How much longer a ticket of this name is valid, or 0. Accepts NULL. */
int64_t ticket_time_left(const char *name, int64_t now);

/* The key of the ticket of this name. */
struct label ticket_key(const struct certificate *certificate, const char *name);
