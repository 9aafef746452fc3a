/* An MPI job that loses a rank while the others wait for it: crash RANK SIGNAL [FILE], or crash
 * RANK abort [FILE]. With FILE, that happens once it exists. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "until.h"

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc >= 3 && rank == strtol(argv[1], NULL, 10)) {
        while (argc > 3 && !has_appeared(argv[3]))
            usleep(10000);
        if (strcmp(argv[2], "abort") == 0)
            MPI_Abort(MPI_COMM_WORLD, 3);
        raise((int)strtol(argv[2], NULL, 10));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
