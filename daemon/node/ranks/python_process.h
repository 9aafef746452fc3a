/* Finds a rank's Python process and reads its counters, from files in /proc that cannot block. */
#pragma once

#include "node/ranks/python_progress.h"

/* `pid` if it runs Python, or else its first descendant that does, as under a wrapper; or 0. */
int python_process_find(int pid);

/* Fills the counters that /proc has, and zeroes the rest. False if the process has gone. */
bool python_process_read(int pid, int64_t now, struct python_counters *counters);

/* Whether the process has opened a GPU. */
bool python_process_has_gpu(int pid);
