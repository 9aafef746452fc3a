/* The hub's event loop and database, in simulated time. Linking this replaces clock_gettime(). */
#pragma once

#include "base/base.h"

/* Opens the loop, and the database in the test's scratch folder, with these lines of config. */
void fake_hub_open(const char *settings);

/* Moves both clocks on in steps, and runs the timers that are due after each. */
void fake_hub_run(int64_t duration, int64_t step);

/* Moves both clocks on, and runs nothing. */
void fake_hub_freeze(int64_t duration);

/* Steps the wall clock alone. */
void fake_hub_set_clock(int64_t by);

/* Closes the database and the loop. */
void fake_hub_close(void);
