/* The HTTP and HTTPS server, on the hub's event loop. */
#pragma once

#include "hub/http/certificate.h"
#include "hub/http/request.h"

/* Listens on the hub's port. The route table ends with an empty row. Logs its own failure. */
int http_open(const struct route *routes, bool (*is_db_corrupt)(void));

/* The certificate in use. */
const struct certificate *http_certificate(void);

/* Refuses the requests that wait, and stops. */
void http_close(void);
