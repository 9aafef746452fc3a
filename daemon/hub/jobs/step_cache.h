/* Keeps the reports of large steps parsed for a while. */
#pragma once

#include "proto/step_report.h"

/* Starts the cache. It is cleared whenever the database rolls back. */
void step_cache_open(void);

/* Fills an empty list with the step's reports, by node index. A large step's are borrowed from the
 * cache, and are valid until the next report is stored. */
void step_cache_load(int64_t key, struct step_reports *reports);

/* Caches a few more of a large step's reports, in a few milliseconds. Returns true once it has all,
 * or cannot cache them. */
bool step_cache_preload(int64_t key);

/* Takes ownership of a stored report if its step is cached, or is large and has ended. */
void step_cache_put(int64_t key, struct step_report *report);

/* Frees the cache. */
void step_cache_close(void);
