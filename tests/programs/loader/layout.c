/* One-rank MPI libraries in layouts that no package has:
 *
 *   -DCORE      Open MPI 6's libopen_mpi, which holds the predefined handles
 *   otherwise   the calls alone; MPI_Barrier is not an alias of PMPI_Barrier
 *   -DPROGRAM   a program that uses them
 */
#include <stdio.h>

#if defined(CORE)
char ompi_mpi_comm_world[512], ompi_mpi_comm_null[512];
#elif defined(PROGRAM)
extern char ompi_mpi_comm_world[512];
int MPI_Init(void), MPI_Barrier(void *comm);

int main(void)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    MPI_Init();
    MPI_Barrier(ompi_mpi_comm_world);
    while (maps && fgets(line, sizeof line, maps))
        fputs(line, stderr);
    return !maps || fclose(maps);
}
#else
#define RETURNS(name, value)                                                                       \
    int name(void *handle, int *out);                                                              \
    int name(void *handle, int *out)                                                               \
    {                                                                                              \
        *out = handle ? (value) : 0;                                                               \
        return 0;                                                                                  \
    }
#define SUCCEEDS(name)                                                                             \
    int name(void);                                                                                \
    int name(void)                                                                                 \
    {                                                                                              \
        return 0;                                                                                  \
    }

RETURNS(PMPI_Comm_rank, 0)
RETURNS(PMPI_Comm_size, 1)
RETURNS(PMPI_Type_size, 1)
SUCCEEDS(PMPI_Init)
SUCCEEDS(PMPI_Barrier)
SUCCEEDS(PMPI_Comm_group)
SUCCEEDS(PMPI_Group_free)
SUCCEEDS(PMPI_Group_translate_ranks)
SUCCEEDS(PMPI_Query_thread)

int MPI_Init(void) __attribute__((alias("PMPI_Init")));
int MPI_Barrier(void);

int MPI_Barrier(void)
{
    puts("the library's own MPI_Barrier");
    return PMPI_Barrier();
}
#endif
