/* The server's side of a request. Private to http/. */
#pragma once

#include "hub/http/request.h"

/* Starts the reply batches. `batch_sent` is called when resumed connections need to be served. */
void requests_open(void (*batch_sent)(void), bool (*is_db_corrupt)(void));

/* Sends the replies of requests that have waited. The event loop does so on its next turn, since
 * their handlers may still use them. */
void reply_batch_send(void);

/* Refuses the requests that wait, and lets no other wait. */
void requests_stop(void);

/* Frees the batch timer. */
void requests_close(void);

/* A request whose first line has arrived. */
struct request *request_new(struct MHD_Connection *connection, const char *target);

/* Parses a complete request's body, frees its text, and calls the handler. */
void request_dispatch(struct request *request);

/* Calls the route's handler, and charges its CPU time to the user. */
void request_run_handler(struct request *request);

/* Frees a request that has ended. */
void request_free(struct request *request);
