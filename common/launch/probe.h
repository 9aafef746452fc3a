/* The state of one launch check, shared by the files of this folder. */
#pragma once

#include <limits.h>

#include "launch/elf.h"
#include "launch/launch.h"

struct probe {
    const struct launch_request *request;
    char *const *env;
    int64_t deadline;
    char *touching; /* PATH_MAX bytes that the parent reads if this child sticks */

    struct findings findings;
    struct buf fields;
    bool unsure; /* something could not be examined */
};

/* Call before any use of a path that may lie on a stuck filesystem. */
void probe_touch(struct probe *probe, const char *path);

/* Adds a `fail` blamed on the job. */
#define probe_fail(probe, code, ...)                                                               \
    findings_add(&(probe)->findings, code, SEVERITY_FAIL, BLAME_JOB, __VA_ARGS__)

/* program.c: finds a command as Slurm does, and follows it to the file that the kernel runs. */
void program_check(struct probe *probe, char *const *argv);

/* loader.c: asks a program's loader for its libraries. `name` is what the user calls it. */
void loader_check(struct probe *probe, const char *name, const char *path, const struct elf *elf);

/* binfmt.c: whether the site has taught the kernel to run files like this one. */
bool binfmt_accepts(const char *path, const unsigned char *head, size_t length);
