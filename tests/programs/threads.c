/* Keeps OpenMP's threads busy, beside an idle helper, until it is ended. Built with
 * -DWITH_MPI, it is an MPI rank that does so. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static void *help(void *unused)
{
    for (;;)
        usleep(20000);
    return unused;
}

int main(void)
{
    pthread_t helper;
#ifdef WITH_MPI
    MPI_Init(NULL, NULL);
#endif
    pthread_create(&helper, NULL, help, NULL);
    fputs("busy\n", stderr);
#pragma omp parallel
    for (volatile int spin = 1; spin;)
        continue;
    return 0;
}
