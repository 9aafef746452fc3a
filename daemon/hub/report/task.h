/* Makes one report without holding the event loop: it reads the database in slices, and a child
 * does the rest. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

/* What is wanted. */
struct report_order {
    int64_t since;
    uid_t reader;
    bool as_text;          /* otherwise JSON */
    int64_t suspects_wait; /* for a new search; after that, the last one's suspects are used */
    void (*done)(void *context);
    void *context;
};

struct report_task;

/* Begins a report, and calls order->done later, unless the task is freed first. */
struct report_task *report_task_begin(const struct report_order *order);

/* The report, which is empty if the child failed; or NULL until the task is done. */
const struct buf *report_task_output(const struct report_task *task);

/* Cancels and frees the task. Accepts NULL. */
void report_task_free(struct report_task *task);
