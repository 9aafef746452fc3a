/* Prints the nanoseconds of a point-to-point call, from the fastest of many runs in which one rank
 * sends to itself. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

#define ROUNDS 2000
#define CALLS_A_ROUND 6
#define RUNS 200

static double time_calls(void)
{
    struct timespec from, to;
    MPI_Request request;
    int out = 1, in;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Irecv(&in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Isend(&out, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
        MPI_Recv(&in, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    return ((double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec)) /
           ROUNDS / CALLS_A_ROUND;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    double fastest = time_calls();
    for (int run = 1; run < RUNS; run++) {
        double time = time_calls();
        fastest = time < fastest ? time : fastest;
    }
    printf("%.2f\n", fastest);
    MPI_Finalize();
    return 0;
}
