/* The hub's TLS certificate: the site's if tls_cert is set, or else one that the hub makes and
 * keeps in its state folder. */
#pragma once

#include "client/auth.h"
#include "config/config.h"

/* A loaded certificate and its key. */
struct certificate {
    struct buf chain, key; /* in PEM */
    bool from_site;
    struct pin pin;
    unsigned char ticket_secret[AUTH_KEY_BYTES]; /* from the hub's own key, even with a site's */
    char fingerprint[3 * 32]; /* the certificate's SHA-256, as browsers show it */
};

/* Loads or makes the certificate. Logs its own failure. */
int certificate_open(struct certificate *certificate, const struct config *config);

/* Frees it. */
void certificate_close(struct certificate *certificate);
