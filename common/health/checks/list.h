/* The list of all node checks. */
#pragma once

#include "health/check.h"

/* In the order in which they run and are shown. Ends with NULL. */
extern const struct check *const checks[];
extern const size_t check_count;

/* The check with this name, or NULL. */
const struct check *check_find(const char *name);

/* The check that makes findings with this code, or NULL. */
const struct check *check_for_code(const char *code);

/* Whether the named check covers hardware that a module's nodes share. */
bool check_is_shared(const char *name);
