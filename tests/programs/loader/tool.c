/* A profiling tool that is built as Darshan is: it defines both names of the calls that it wraps,
 * and finds the real ones by RTLD_NEXT. */
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv);
int PMPI_Init(int *argc, char ***argv) __attribute__((alias("MPI_Init")));

int MPI_Init(int *argc, char ***argv)
{
    puts("the tool saw MPI_Init");
    return ((int (*)(int *, char ***))dlsym(RTLD_NEXT, "PMPI_Init"))(argc, argv);
}
