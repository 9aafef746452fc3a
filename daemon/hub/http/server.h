/* The HTTP and HTTPS server, on the hub's event loop. */
#pragma once

#include "hub/http/certificate.h"
#include "hub/http/request.h"

/* Listens on the hub's port. The route table ends with an empty row. Logs its own failure. */
int http_open(const struct route *routes, bool (*is_db_corrupt)(void));

/* Scales the connection limits and reply batches to this many long-polling clients. */
void http_set_client_count(int64_t count);

/* How long the next daemon's connection has waited to be served. */
int64_t http_accept_delay(void);

/* The certificate in use. */
const struct certificate *http_certificate(void);

/* A token that lets its bearer read what this user may, for a while. The caller frees it. */
char *auth_issue_web_token(uid_t uid, int64_t lifetime);

/* Refuses the requests that wait, and stops. */
void http_close(void);
