/* Finds the interpreter in a process, and the offsets of the members of its structures. */
#pragma once

#include "stacks-helper/python/memory.h"

/* The members that are read, by CPython's names for them. */
enum member {
    RUNTIME_INTERPRETERS,
    INTERPRETER_NEXT,
    INTERPRETER_THREADS,
    THREAD_NEXT,
    THREAD_NATIVE_ID, /* from 3.11 */
    THREAD_FRAME,     /* not in 3.11 and 3.12, which have CFRAME_FRAME */
    THREAD_CFRAME,    /* to 3.12 */
    CFRAME_FRAME,
    CFRAME_PREVIOUS, /* to 3.11 */
    FRAME_PREVIOUS,
    FRAME_CODE,
    FRAME_INSTRUCTION, /* an index in 3.10, and later a pointer */
    FRAME_IS_ENTRY,    /* 3.11 only */
    FRAME_OWNER,       /* from 3.12 */
    FRAME_TLBC_INDEX,  /* free-threaded 3.14, where each thread has a copy of the bytecode */
    CODE_TLBC,
    CODE_FILENAME,
    CODE_NAME,
    CODE_LINETABLE,
    CODE_FIRSTLINENO,
    CODE_BYTECODE, /* from 3.11 */
    OBJECT_TYPE,
    BYTES_SIZE,
    BYTES_DATA,
    UNICODE_LENGTH,
    UNICODE_STATE,
    UNICODE_ASCII_DATA,
    MEMBERS
};

/* An interpreter in a process. */
struct layout {
    int minor;
    bool free_threaded;
    uint64_t runtime, code_type; /* the addresses of _PyRuntime and PyCode_Type */
    uint64_t offsets[MEMBERS];
};

/* False if the process has no interpreter of a supported version. */
bool layout_find(struct memory *memory, struct layout *layout);
