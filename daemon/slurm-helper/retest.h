/* Slurm's side of one node's test. */
#pragma once

#include "proto/retest.h"

/* Carries out the order. Exits with a message if slurmctld does not answer. */
void retest_carry_out(const struct retest_order *order, struct retest_outcome *outcome);
