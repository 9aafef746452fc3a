/* Uses a real MPI: directly, by a stored pointer, and by dlsym. It prints how many collectives its
 * tracker's page has counted, on standard error. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "ipc/page.h"

void run(void);

static int (*volatile stored)(MPI_Comm) = MPI_Barrier;

static void print_count(void)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    struct page *page = NULL;
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, "/memfd:" PAGE_NAME) && sscanf(line, "%p", (void **)&page) == 1)
            fprintf(stderr, "counted %u\n", page->comms[0].last_seq);
    if (maps)
        fclose(maps);
}

void run(void)
{
    int started, size = 0, class = 0;
    MPI_Initialized(&started);
    if (started) {
        print_count();
        MPI_Finalize();
        return;
    }
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    stored(MPI_COMM_WORLD);
    ((int (*)(MPI_Comm))dlsym(RTLD_DEFAULT, "MPI_Barrier"))(MPI_COMM_WORLD);

    /* An error belongs to the program's call, and goes to that communicator's handler. */
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Send(&size, 1, MPI_DATATYPE_NULL, 0, 0, copy), &class);
    printf("real MPI of %d, type error %d\n", size, class == MPI_ERR_TYPE);
}
