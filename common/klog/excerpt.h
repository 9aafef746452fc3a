/* Picks the kernel log's lines around a fault. */
#pragma once

#include "klog/classify.h"
#include "proto/hardware.h"

/* A log as it is read. Start it with the first three members, and `reader.root`. */
struct log_excerpt {
    const struct config *config;
    const struct findings *findings; /* the node's; a line of their classes is a fault's */
    int64_t began;                   /* when the fault was reported, on the wall clock */

    struct log_reader reader;
    struct excerpt_line {
        struct captured_line line; /* with no text, it stands for a run of withheld lines */
        enum severity severity;
    } * at;
    size_t count;
};

/* Takes the next message. `time` is on the wall clock. */
void log_excerpt_take(struct log_excerpt *excerpt, const char *message, int64_t time);

/* Moves into the capture the lines around the fault's first and the latest ones, from 10 minutes
 * before the fault on. Counts the others of that time, and frees the excerpt. */
void log_excerpt_finish(struct log_excerpt *excerpt, struct fault_capture *capture);
