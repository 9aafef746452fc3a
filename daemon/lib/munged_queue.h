/* Calls to munged that never block the event loop. A few run at once, and the rest wait in order.
 * While a call is past its deadline, new ones fail without waiting. */
#pragma once

#include <event2/event.h>

#include "client/munged.h"

struct munged_job;

/* The result is freed when the callback returns, unless it has set `text` to NULL. */
typedef void munged_callback(struct munged_result *result, void *context);

/* Calls `done` once, from the loop, within MUNGE_DEADLINE. */
struct munged_job *munged_submit(struct event_base *base, const char *socket, enum munged_task task,
                                 const char *text, munged_callback *done, void *context);

/* Drops a job whose callback has not run. NULL is ignored. */
void munged_cancel(struct munged_job *job);
