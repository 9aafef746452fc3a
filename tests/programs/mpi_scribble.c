/* Rank 2 tries to truncate its tracker's page, and then overwrites it with noise again and again,
 * while all ranks go on with checked sums and messages until the file argv[1] exists. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static unsigned char *page, *page_end;

static void find_page(void)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:rollcall-mpi"))
            sscanf(line, "%p-%p", (void **)&page, (void **)&page_end);
    for (int fd = 3; fd < 256; fd++) {
        char link[32], target[64] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, "rollcall-mpi") &&
            ftruncate(fd, 0) == 0)
            abort();
    }
    if (!page)
        abort();
    fclose(maps);
}

int main(int argc, char **argv)
{
    int rank, size, stop = argc < 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 2)
        find_page();
    for (int round = 0; !stop; round++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Comm copy;
        int got = -1, wanted = rank == 0 && access(argv[1], F_OK) == 0;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, copy, &requests[0]);
        MPI_Isend(&round, 1, MPI_INT, (rank + 1) % size, 0, copy, &requests[1]);
        /* Every other round the first bytes stay, so that the daemon goes on reading. */
        for (unsigned char *at = page + (round % 2 ? 0 : 24); page && at < page_end; at++)
            *at = (unsigned char)random();
        MPI_Waitall(2, requests, statuses);
        MPI_Allreduce(&wanted, &stop, 1, MPI_INT, MPI_MAX, copy);
        MPI_Comm_free(&copy);
        if (got != round)
            abort();
        if (rank == 0 && round == 3)
            fputs("begun\n", stderr);
    }
    MPI_Finalize();
    return 0;
}
