/* Keeps the reports of large steps parsed for a while. */
#pragma once

#include "proto/step_report.h"

/* Starts the cache. It is cleared whenever the database rolls back. */
void step_cache_open(void);

/* Lends a cached step's reports, which are valid until the next report is stored. */
bool step_cache_lend(int64_t key, struct step_reports *reports);

/* Takes ownership of a step's reports, and lends them back, if there are enough to be worth it. */
void step_cache_offer(int64_t key, struct step_reports *reports);

/* Takes ownership of the report if its step is cached. */
void step_cache_put(int64_t key, struct step_report *report);

/* Frees the cache. */
void step_cache_close(void);
