/* Brings its own serial MPI, as the sequential builds of MUMPS and LAMMPS do. */
#include <stdio.h>

int MPI_Barrier(int comm);
void run(void);

int MPI_Barrier(int comm)
{
    return printf("serial barrier on %d\n", comm) < 0;
}

void run(void)
{
    MPI_Barrier(7);
}
