/* Checks the certificate that the hub has shown in a TLS handshake. */
#pragma once

#include <gnutls/gnutls.h>

#include "client/auth.h"
#include "config/config.h"

/* Credentials for a client's session. They trust nobody, and are never freed. */
gnutls_certificate_credentials_t hub_certificate_credentials(void);

/* Sets the pin of its key. If tls_cert is set, the certificate must also name the hub and have a
 * trusted issuer. False, with the reason in `error`, if it does not. */
bool hub_certificate_check(gnutls_session_t session, const struct config *config, struct pin *pin,
                           struct buf *error);
