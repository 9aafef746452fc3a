/* Credential calls that never block the event loop. A few run at once, and the rest wait in order.
 * While a call is past its deadline, new ones of its kind fail without waiting. */
#pragma once

#include <event2/event.h>

#include "client/credential.h"

struct credential_job;

/* The result is freed when the callback returns, unless it has set `text` to NULL. */
typedef void credential_callback(struct credential_result *result, void *context);

/* Calls `done` once, from the loop, within CREDENTIAL_DEADLINE. */
struct credential_job *credential_submit(struct event_base *base, const char *socket,
                                         enum credential_task task, const char *text,
                                         credential_callback *done, void *context);

/* Drops a job whose callback has not run. NULL is ignored. */
void credential_cancel(struct credential_job *job);
