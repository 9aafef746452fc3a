/* The opt-in clean-up of what users left behind. Root's processes and files are never touched. */
#pragma once

#include "health/check.h"

/* Kills stray processes, or removes abandoned files from a full /dev/shm, if `result` has them. */
void cleanup_run(struct check_pass *pass, const struct check_result *result);
