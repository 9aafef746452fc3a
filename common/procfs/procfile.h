/* The "Name:   value" files of /proc. */
#pragma once

#include "base/base.h"

/* What follows "name:" at the start of a line, without its leading blanks; or NULL. */
const char *procfile_field(const char *text, const char *name);

/* Reads a number, with an optional " kB" that makes it bytes, and moves past both. */
bool procfile_take_number(const char **at, int64_t *number);

/* -ENOENT without such a line, -EINVAL if it is not one number. `number` is then left alone. */
int procfile_number(const char *text, const char *name, int64_t *number);

/* Whether proc/uptime under `root` is less than this many milliseconds. */
bool procfile_booted_within(int root, int64_t duration);
