/* Runs random MPI programs on a model of MPI, until no rank can go on.
 *
 * The programs have the kinds of step of tests/programs/mpi_random.c. Each is correct whatever MPI
 * buffers, until one rank is given a fault.
 */
#pragma once

#include "proto/snapshot.h"

/* The most ranks that a program can have. */
#define MAX_PROGRAM_RANKS 16

/* What one rank does wrong. The first six are those of mpi_random.c, in a blocking operation that
 * is added to the program. The next two hit any of the rank's own operations. */
enum fault {
    DROPS_SEND,
    DROPS_RECV,
    WRONG_TAG,
    WRONG_SOURCE,
    SKIPS_ALLREDUCE,
    ENTERS_BARRIER,
    DROPS_ANY,
    ALTERS_ANY,
    COMPUTES /* it is no fault: the rank stays outside MPI */
};

/* Runs a program drawn by random_below(), and fills an empty world with its snapshot. Returns the
 * rank that has the fault, or -1 if the program has ended well. */
int random_program_run(int size, enum fault fault, struct world *world);
