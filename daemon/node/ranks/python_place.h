/* Tells from a process's Python frames what it is in, and which line is its user's. No I/O. */
#pragma once

#include "proto/python_rank.h"

/* One frame, as rollcall-stacks prints it. */
struct stack_frame {
    char *file, *function;
    int line;
};

/* One thread. Its outermost frame is first. */
struct stack_thread {
    bool main;
    struct {
        struct stack_frame *at;
        size_t count;
    } frames;
};

/* A line of rollcall-stacks' output in its Python mode. */
struct stack_process {
    int pid;
    int rank;     /* here, the pid that was asked for */
    int parent;   /* 0 unless it is a descendant of that process */
    char *python; /* the version; NULL if it could not be read */
    struct {
        struct stack_thread *at;
        size_t count;
    } threads;
};

/* The table of struct stack_process. */
extern const struct schema stack_process_schema;

/* Sets the rank's `place`, `call`, `line` and `callers`. Returns a nonzero hash that changes when
 * the main thread moves, other than by polling for a rendezvous or a data loader. */
uint64_t python_place_read(const struct stack_process *process, struct python_rank *rank);

/* If the rank waits for its data loader and this descendant is the first worker seen to be
 * fetching a batch, sets `worker_pid` and `worker`. */
void python_place_add_worker(const struct stack_process *descendant, struct python_rank *rank);
