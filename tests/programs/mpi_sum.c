/* A healthy MPI job: every rank takes part in a sum, and rank 0 says so. */
#include <mpi.h>
#include <stdio.h>

#include "finalize.h"

int main(int argc, char **argv)
{
    int rank, size, one = 1, present = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&one, &present, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d of %d ranks answered\n", present, size);
    finalize_together();
    return 0;
}
