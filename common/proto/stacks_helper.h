/* The lines that rollcall-stacks prints in its Python mode. */
#pragma once

#include "proto/codec.h"

/* One Python frame. */
struct stack_frame {
    char *file, *function;
    int line;
};

/* One Python thread. Its outermost frame is first. */
struct stack_thread {
    bool main, whole;
    int tid; /* 0 if unknown */
    struct {
        struct stack_frame *at;
        size_t count;
    } frames;
};

/* One line. */
struct stack_process {
    int pid;
    int rank;     /* the number that the request gave the process */
    int parent;   /* 0 unless it is a descendant of that process */
    char *note;   /* its state if that is notable, or why it has no threads */
    char *python; /* the version; NULL if it could not be read */
    struct {
        struct stack_thread *at;
        size_t count;
    } threads; /* the main thread first */
};

/* The table of struct stack_process. */
extern const struct schema stack_process_schema;

/* Frees the last line, and decodes the next whole one of `*output`. False when there is none. */
bool stack_process_next(const char **output, struct stack_process *process);
