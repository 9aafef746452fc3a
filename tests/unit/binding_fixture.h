/* A machine, ranks placed on it, and the binding findings about them. */
#pragma once

#include "binding/binding.h"
#include "support.h"

extern struct machine machine;
extern struct placement placement;
extern struct findings found;

/* Loads a captured topology into `machine`. */
void load(const char *name);

/* Sets `placement`. The ranks' CPU lists are separated by spaces. */
void place(const char *allocated, const char *masks);

/* Gives a rank a busy thread for each CPU list. */
void keep_busy(size_t rank, const char *masks);

/* "CODE/RANKS" for each finding, without the family; "!" marks one that is only info. */
const char *verdict(void);

/* Places the ranks, and returns the verdict. */
const char *verdict_on(const char *allocated, const char *masks);

/* Places the ranks, and returns the summary of the shared-core finding, or "". */
const char *judged(const char *allocated, const char *masks);
