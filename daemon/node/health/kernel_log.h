/* Follows the kernel's log, and keeps a summary of its faults and its latest OOM kills. */
#pragma once

#include "klog/summary.h"
#include "node/health/oom_kills.h"

/* Called for each recent line that may concern a running step. */
typedef void kernel_line_callback(const struct log_class *class, const char *message);

/* Sets the callbacks; the first kernel_log_read() opens the log. `on_change` is called when the
 * summary gains or loses a fault. */
void kernel_log_open(kernel_line_callback *on_line, void (*on_change)(void));

/* Stops following the log. */
void kernel_log_close(void);

/* Reads the lines that are new. */
void kernel_log_read(void);

/* Forgets the fatal faults that have this finding code. */
void kernel_log_clear(const char *code);

/* The faults that have been logged. */
const struct klog_summary *kernel_log_summary(void);

/* The OOM kills that have been logged. */
const struct oom_kills *kernel_log_oom_kills(void);

/* Adds the summary and the read position to the daemon's saved state. */
void kernel_log_save(json_object *saved);

/* Restores what kernel_log_save() wrote since this boot. */
void kernel_log_restore(json_object *saved);
