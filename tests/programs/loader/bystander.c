/* Says whether it has MPI, by a weak reference, as some libraries do. */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) __attribute__((weak));

int main(void)
{
    puts(MPI_Init ? "with MPI" : "without MPI");
    return 0;
}

#ifdef OWN_OPTIONS
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#endif
