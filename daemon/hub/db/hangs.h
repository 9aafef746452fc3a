/* The verdict on each world of a step. */
#pragma once

#include "hub/hang/verdict_state.h"

/* Appends the states of the step's worlds, the oldest first. */
void db_hangs_load(int64_t key, struct verdict_states *states);

/* Stores a world's state, or deletes it if it has no verdict. A step keeps its latest 64. */
void db_hang_store(int64_t key, const struct verdict_state *state);

/* Records that Slurm ended the step at its job's time limit. */
void db_hangs_set_time_limit(int64_t key);
