/* imbalance SHAPE FILE: an MPI job that iterates until FILE exists. It sleeps for its work, and
 * where Open MPI would yield, so that a busy machine changes little.
 *
 *   balanced   all ranks do the same
 *   double     rank 2 has twice the work
 *   master     rank 0 is always busy, and hands out work for which the others wait
 *   serial     rank 0 works alone for 3 s, and then it is balanced
 *   pipeline   each rank passes work to the next, and rank 2 has twice as much
 */
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "finalize.h"

#define WORK_US 100000

static int rank, size;

/* Open MPI calls this while it waits, under mpi_yield_when_idle. */
int sched_yield(void)
{
    return usleep(2000);
}

static int is_over(const char *file)
{
    return rank == 0 && access(file, F_OK) == 0;
}

static int receive(int source)
{
    int over;
    MPI_Recv(&over, 1, MPI_INT, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return over;
}

static int iterate_master(const char *file)
{
    int over = is_over(file);
    for (int worker = 1; rank == 0 && worker < size; worker++) {
        usleep(WORK_US);
        MPI_Send(&over, 1, MPI_INT, worker, 0, MPI_COMM_WORLD);
        receive(worker);
    }
    if (rank != 0) {
        over = receive(0);
        MPI_Send(&over, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        usleep(WORK_US);
    }
    return over;
}

static int iterate_pipeline(const char *file)
{
    int over = rank ? receive(rank - 1) : is_over(file);
    usleep(rank == 2 ? 2 * WORK_US : WORK_US);
    if (rank + 1 < size)
        MPI_Ssend(&over, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    return over;
}

static int iterate_together(const char *file, int work)
{
    int over = is_over(file);
    usleep(work * WORK_US);
    MPI_Allreduce(MPI_IN_PLACE, &over, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return over;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const char *shape = argv[1], *file = argv[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        fprintf(stderr, "%s has started\n", shape);
    if (!strcmp(shape, "serial") && rank == 0)
        sleep(3);
    for (int over = 0; !over;)
        over = !strcmp(shape, "master") ? iterate_master(file)
               : !strcmp(shape, "pipeline")
                   ? iterate_pipeline(file)
                   : iterate_together(file, !strcmp(shape, "double") && rank == 2 ? 2 : 1);
    finalize_together();
    return 0;
}
