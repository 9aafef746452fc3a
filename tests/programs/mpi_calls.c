/* Prints the nanoseconds that the tracker adds to a point-to-point call, once for each pair of
 * runs. One rank sends to itself, in turn through the tracker and straight into the MPI library. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

#define ROUNDS 5000
#define CALLS_A_ROUND 6
#define PAIRS 200

struct calls {
    __typeof__(MPI_Send) *send;
    __typeof__(MPI_Recv) *recv;
    __typeof__(MPI_Isend) *isend;
    __typeof__(MPI_Irecv) *irecv;
    __typeof__(MPI_Wait) *wait;
};

static double time_calls(const struct calls *mpi)
{
    struct timespec from, to;
    MPI_Request request;
    int out = 1, in;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    for (int round = 0; round < ROUNDS; round++) {
        mpi->irecv(&in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        mpi->send(&out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        mpi->wait(&request, MPI_STATUS_IGNORE);
        mpi->isend(&out, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
        mpi->recv(&in, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        mpi->wait(&request, MPI_STATUS_IGNORE);
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    return ((double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec)) /
           ROUNDS / CALLS_A_ROUND;
}

int main(int argc, char **argv)
{
    Dl_info library;
    MPI_Init(&argc, &argv);
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Wtime"), &library);
    void *own = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    struct calls tracked = {MPI_Send, MPI_Recv, MPI_Isend, MPI_Irecv, MPI_Wait};
    struct calls bare = {dlsym(own, "MPI_Send"), dlsym(own, "MPI_Recv"), dlsym(own, "MPI_Isend"),
                         dlsym(own, "MPI_Irecv"), dlsym(own, "MPI_Wait")};
    for (int pair = 0; tracked.send != bare.send && pair < PAIRS; pair++) {
        double first = time_calls(pair % 2 ? &tracked : &bare),
               second = time_calls(pair % 2 ? &bare : &tracked);
        printf("%.2f %.2f\n", pair % 2 ? first : second, pair % 2 ? second : first);
    }
    MPI_Finalize();
    return 0;
}
