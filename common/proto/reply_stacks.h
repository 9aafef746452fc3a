/* The reply to GET /v1/stacks, and the nodes' answers that it is made of. */
#pragma once

#include "proto/reply.h"

/* One frame of a tree: see stacks/tree.h. */
struct stack_row {
    int64_t depth;
    char *function;
    char *object, *file;
    int64_t line; /* -1 without a file */
    char *ranks;
    int64_t count;
};
DECLARE_TABLE(stack_row)

/* A tree, callers first. */
struct stack_rows {
    struct stack_row *at;
    size_t count;
};

/* The ranks of one launcher. */
struct stack_run {
    char *launcher;
    struct names steps;
    char *program, *ranks;
    int64_t count;
    bool cut; /* some stacks end early */
    struct stack_rows frames;
    char *run;   /* only from a node: what the hub joins runs by */
    char *nodes; /* only from the hub */
};
DECLARE_TABLE(stack_run)

/* A node's answer. */
struct node_stacks {
    char *node;
    struct {
        struct stack_run *at;
        size_t count;
    } runs;
};
DECLARE_TABLE(node_stacks)

/* Ranks whose stacks differ from those of the majority. */
struct odd_stack {
    char *ranks;
    int64_t count;
    char *in, *others_in, *step, *nodes;
    json_object *source; /* for `why --json` to pass on */
};

/* A list of them. */
struct odd_stacks {
    struct odd_stack *at;
    size_t count;
};

/* Nodes that could not read all their stacks. */
struct stack_trouble {
    char *nodes, *error;
};

/* The whole reply. */
struct stacks_reply {
    char *job;
    struct {
        struct stack_run *at;
        size_t count;
    } runs;
    struct odd_stacks odd_stacks;
    char *silent; /* the nodes that did not answer */
    struct {
        struct stack_trouble *at;
        size_t count;
    } troubles;
    struct findings findings;
};
DECLARE_TABLE(stacks_reply)
