/* The hub's reply to a node's login on its link. */
#pragma once

#include "proto/codec.h"

/* A TLS pre-shared key, with which the node may connect again while its login lasts. */
struct link_ticket {
    char *name, *key; /* the key is the bytes of this text */
};

/* Its table. */
extern const struct schema link_ticket_schema;

/* Frees it, and leaves it empty. */
void link_ticket_free(struct link_ticket *ticket);
