/* What the kernel's log has said of the node: for each class, its latest line and how many there
 * were. Times are on the steady clock, which runs on until a reboot. */
#pragma once

#include "health/logclass.h"
#include "proto/json.h"

#define LOGBOOK_MEMORY HOUR /* of what is not fatal */

/* Start it as {0}. */
struct klog_summary {
    bool readable;
    struct log_reader reader; /* not saved */
    struct klog_summary_entry {
        struct log_class class;
        char line[200];
        int64_t count, first, last;
    } entries[48];
    size_t count;
};

/* The entry, if the line is the node's and has reached its class's count. */
const struct klog_summary_entry *klog_summary_take(struct klog_summary *book,
                                                   const struct log_class *class,
                                                   const char *message, int64_t time);

/* Forgets the fatal entries with this code. */
void klog_summary_clear(struct klog_summary *book, const char *code);

/* Appends a finding for each entry that stands at `now`, and has a line from `since` on. */
void klog_summary_findings(const struct klog_summary *book, int64_t since, int64_t now,
                           struct findings *out);
void klog_summary_to_json(const struct klog_summary *book, json_object *list);
void klog_summary_from_json(struct klog_summary *book, json_object *list);
