/* Ways to pass the time until a test makes a file. With NULL for its name, that is for ever. */
#pragma once

#include <stdbool.h>
#include <unistd.h>

static inline bool has_appeared(const char *file)
{
    return file && access(file, F_OK) == 0;
}

static __attribute__((noinline, unused)) void compute_until(const char *file)
{
    while (!has_appeared(file))
        for (volatile int round = 0; round < 1000000; round++)
            continue;
}
