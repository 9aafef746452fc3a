/* Reads the Python stacks of another process: CPython 3.10 to 3.14, free-threaded builds included.
 *
 * The result is a function of the process's memory alone: no file is opened, and no variable's
 * value is read. That memory is hostile and may be changing, so every length and chain has a limit,
 * and so has the total number of reads.
 */
#pragma once

#include "base/base.h"

#define MAX_PYTHON_IMAGES 8
#define MAX_PYTHON_THREADS 64
#define MAX_PYTHON_DEPTH 256   /* of a deeper stack, the frames in the middle are left out */
#define MAX_PYTHON_FRAMES 1024 /* of all threads together */
#define MAX_PYTHON_PATH 768
#define PYTHON_BLOCK 256

/* The process to read. */
struct python_process {
    /* Copies PYTHON_BLOCK bytes from an address that is a multiple of that. False on failure. */
    bool (*read_block)(void *context, uint64_t address, void *out);
    void *context;
    /* The addresses of the ELF headers that may be the interpreter's, the program's first. */
    uint64_t images[MAX_PYTHON_IMAGES];
    size_t image_count;
};

/* A call of a Python function. Its names have been through text_clean. */
struct python_frame {
    uint64_t c_stack; /* an address in the native frame that runs it, or 0 */
    int line;
    char function[MAX_FRAME_NAME];
    char file[MAX_PYTHON_PATH]; /* of a longer path, "..." and the end */
};

/* A thread, and its part of python_stacks.frames, the outermost first. */
struct python_thread {
    uint64_t tid; /* in the process's own PID namespace; 0 in Python 3.10 */
    size_t first, count;
    bool whole; /* false if the chain of frames broke, so that callers are missing */
};

/* The threads of a process's main interpreter. The first is Python's main thread. */
struct python_stacks {
    int minor; /* 11 for Python 3.11; 0 if no supported interpreter was found */
    size_t thread_count, frame_count;
    struct python_thread threads[MAX_PYTHON_THREADS];
    struct python_frame frames[MAX_PYTHON_FRAMES];
};

/* Reads the main thread, or all threads. It writes only to the frames that it uses. */
void python_read(const struct python_process *process, bool all_threads,
                 struct python_stacks *stacks);
