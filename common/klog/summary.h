/* A summary of the kernel's log: for each class, its latest line and the number of lines.
 * Times are on the steady clock, which runs on until a reboot. */
#pragma once

#include "klog/classify.h"
#include "proto/json.h"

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

/* Counts a line. Returns its entry if it is about the node and its class's threshold is reached. */
const struct klog_summary_entry *klog_summary_take(struct klog_summary *summary,
                                                   const struct log_class *class,
                                                   const char *message, int64_t time);

/* Forgets the fatal entries with this code. */
void klog_summary_clear(struct klog_summary *summary, const char *code);

/* Appends a finding for each entry with a line from `since` on. Warnings expire after an hour. */
void klog_summary_findings(const struct klog_summary *summary, int64_t since, int64_t now,
                           struct findings *out);

/* Appends the entries to a JSON array. */
void klog_summary_to_json(const struct klog_summary *summary, json_object *list);

/* Reads what klog_summary_to_json wrote in the same boot. */
void klog_summary_from_json(struct klog_summary *summary, json_object *list);
