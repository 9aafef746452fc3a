/* Cached reads of the process's memory, within a budget. */
#pragma once

#include "stacks-helper/python/python.h"

#define CACHED_BLOCKS 128

/* Start it as {process}. */
struct memory {
    const struct python_process *process;
    bool failed; /* set by any read that fails; the caller clears it */
    size_t spent;
    uint64_t cached[CACHED_BLOCKS]; /* the address of each block, or 0 */
    uint8_t blocks[CACHED_BLOCKS][PYTHON_BLOCK];
};

/* Copies bytes. On failure it gives zeros and false, and sets `failed`. */
bool memory_read(struct memory *memory, uint64_t address, void *out, size_t size);

/* An unsigned number of 1 to 8 bytes, or 0 on failure. */
uint64_t memory_number(struct memory *memory, uint64_t address, size_t size);

/* A pointer or a size, or 0 on failure. */
uint64_t memory_word(struct memory *memory, uint64_t address);

/* Empties the cache and clears `failed`, before another attempt. */
void memory_refresh(struct memory *memory);
