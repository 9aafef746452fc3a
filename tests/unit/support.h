/* What all unit tests share. support.c holds main(), which runs every TEST in the program. Each
 * test starts with the default config, the same random seed and no scratch folder. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "config/config.h"
#include "finding/finding.h"

/* Why a test cannot run here, or NULL. */
typedef const char *test_obstacle(void);

void test_register(const char *name, CMUnitTestFunction run, test_obstacle *obstacle);

#define TEST(name) TEST_UNLESS(NULL, name)
#define TEST_UNLESS(obstacle, name)                                                                \
    static void name(void **state);                                                                \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register(#name, name, obstacle);                                                      \
    }                                                                                              \
    static void name(__attribute__((unused)) void **state)

#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
void check_contains(const char *text, const char *part, const char *file, int line);

extern struct config config;

/* Replaces `config` with what this text says. */
void configure(const char *text);

/* Frees the text when the test ends. */
const char *kept(char *text);
#define format(...) kept(text_format(__VA_ARGS__))

/* A path in a folder that is removed when the test ends. */
const char *scratch(const char *path);
void scratch_mkdir(const char *path);
void scratch_write_bytes(const char *path, const void *bytes, size_t length);
void scratch_write(const char *path, const char *text);
void scratch_remove(const char *path);

/* Captures from real machines. */
const char *data_missing(void);
const char *data_path(const char *path);
const char *data_text(const char *path);

void random_seed(uint64_t seed);
uint32_t random_below(uint32_t limit);

/* A copy with a few bytes changed, dropped or added, and sometimes cut short. */
const char *random_damage(const char *text);
