/* The fuzz targets. libFuzzer drives them through driver.c, and tests/unit/test_fuzz.c replays
 * seeds/TARGET/ through them.
 *
 * A target takes any bytes, which are followed by a NUL, and aborts if a promise is broken. It runs
 * in an empty scratch folder. The linker sends the calls that start or signal a process to fuzz.c,
 * so no input can do either.
 */
#pragma once

#include <stdio.h>

#include "base/text.h"
#include "config/config.h"
#include "proto/json.h"
#include "proto/snapshot.h"

typedef void fuzz_function(char *input, size_t size);

struct fuzz_target {
    const char *name;
    fuzz_function *run;
};

extern const struct fuzz_target fuzz_targets[];
extern const size_t fuzz_target_count;

void fuzz_run(const struct fuzz_target *target, const void *bytes, size_t size);

fuzz_function fuzz_hostlist, fuzz_ranges, fuzz_words, fuzz_claim, fuzz_config; /* texts.c */
fuzz_function fuzz_elf, fuzz_ldcache, fuzz_launch;                             /* programs.c */
fuzz_function fuzz_socket, fuzz_user_socket, fuzz_page, fuzz_files;            /* node.c */
fuzz_function fuzz_api, fuzz_snapshot, fuzz_stacks;                            /* hub.c */
fuzz_function fuzz_python;                                                     /* python.c */

/* The rest is for the targets. */

#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void fuzz_fail(const char *promise, const char *file, int line);

/* Lines that are safe on a terminal. */
void require_clean(const char *lines);
void require_clean_findings(const struct findings *findings);

/* Makes the folders above it too. False if the path cannot be a file. */
bool fuzz_write(const char *path, const char *bytes, size_t size);

/* What a program would print, if it were started. */
extern const char *fuzz_child_output;

/* All that the hub does with a finished world. */
void fuzz_judge_world(const struct world *world);
