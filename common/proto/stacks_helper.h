/* What rollcalld asks of rollcall-stacks, and the lines that it prints in answer. */
#pragma once

#include "proto/codec.h"

/* Processes, each with a number that its line repeats. */
struct stack_tasks {
    struct stack_task {
        int pid;
        int64_t rank;
    } * at;
    size_t count;
};

/* A step whose ranks are to be found: its tasks, or what they have started. */
struct stack_step {
    char *name;
    int64_t job;
    bool has_ranks, proxy;
    struct stack_tasks tasks;
    struct stack_tasks spawned; /* the ranks of torch.multiprocessing.spawn that are known */
};

/* The helper's input. */
struct stack_request {
    int64_t uid;   /* the owner of all the processes, or -1 */
    bool full;     /* also the frames before main, inside MPI and of the Python interpreter */
    bool python;   /* only Python's frames, so that no process is stopped */
    bool threads;  /* with `python`: also the threads besides the main one */
    bool children; /* with `python`: also the descendants of each rank */
    struct {
        struct stack_step *at;
        size_t count;
    } steps;
    struct stack_tasks processes; /* in place of `steps`: exactly the processes to read */
};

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

/* A line of the helper's output. A later line with the same `index` replaces only `frames`. */
struct stack_process {
    char *run, *launcher, *step, *program;
    int64_t index, rank;
    json_object *frames; /* rows for stack_tree_add; NULL in Python mode, which has the rest */
    int pid;
    int parent; /* 0 unless it is a descendant of a rank */
    char *note;
    char *python; /* the version; NULL if it could not be read */
    bool has_threads;
    struct {
        struct stack_thread *at;
        size_t count;
    } threads; /* the main thread first */
};

/* The table of struct stack_request. */
extern const struct schema stack_request_schema;

/* The table of struct stack_process. */
extern const struct schema stack_process_schema;

/* Frees what the request owns. */
void stack_request_free(struct stack_request *request);

/* Frees the last line, and decodes the next whole one of `*output`. False when there is none. */
bool stack_process_next(const char **output, struct stack_process *process);
