/* Chooses the ranks to name when waits form a cycle. It never decides whether they do. */
#pragma once

#include "hub/hang/format.h"

/* Fills empty `culprits` from a solved graph that has stuck ranks. */
void cycle_blame(const struct waits *waits, struct culprits *culprits);
