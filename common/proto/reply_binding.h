/* The reply to GET /v1/binding. */
#pragma once

#include "proto/reply.h"

/* The ranks that have the same place on each node of a layout. */
struct layout_row {
    struct ranges ranks;
    char *cpus, *map;
    char *gpus;
    bool script;
    int64_t threads, busy, waited_percent; /* the highest; -1 if not measured */
};

/* Nodes with the same shape, masks and GPUs. */
struct node_layout {
    char *nodes;
    struct {
        struct layout_row *at;
        size_t count;
    } rows;
    int64_t digest;       /* until layouts_finish; not encoded */
    struct names members; /* the same */
};

/* A list of them. */
struct layouts {
    struct node_layout *at;
    size_t count;
};

/* The layouts of a step, or of `rollcall binding --cpus` and `--pids`. */
struct layout_set {
    struct layouts layouts;
};
DECLARE_TABLE(layout_set)

/* One step of the job. */
struct binding_step {
    char *id, *program;
    struct layout_set set;
};

/* The whole reply. */
struct binding_reply {
    char *job;
    struct {
        struct binding_step *at;
        size_t count;
    } steps;
    struct findings findings;
};
DECLARE_TABLE(binding_reply)
