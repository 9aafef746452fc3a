/* Says whether it has MPI, by a weak reference, as some libraries do. */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) __attribute__((weak));

int main(void)
{
    puts(MPI_Init ? "with MPI" : "without MPI");
    return 0;
}
