/* The probe that `rollcall hunt` builds with the site's MPI. It fills and checks memory, and passes
 * checked data round a ring. It aborts on any wrong byte, and prints speeds in MB a second. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MEMORY_WORDS (8 << 20)
#define MESSAGE_WORDS (1 << 17)
#define ROUNDS 4
#define NAME_SIZE 65

static void fill(uint64_t *words, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        words[i] = (i + seed) * 0x9e3779b97f4a7c15U;
}

static void verify(const volatile uint64_t *words, size_t count, uint64_t seed, const char *what,
                   const char *node)
{
    for (size_t i = 0; i < count; i++) {
        if (words[i] != (i + seed) * 0x9e3779b97f4a7c15U) {
            fprintf(stderr, "the probe found a wrong word in %s on %s\n", what, node);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
}

/* Even ranks send first, so that each link is timed on its own. */
static double time_link(uint64_t *out, uint64_t *in, int rank, int size)
{
    double took = 0;
    for (int phase = 0; phase < 2; phase++) {
        int next = (rank + 1) % size, previous = (rank + size - 1) % size;
        if (rank % 2 != phase) {
            MPI_Send(NULL, 0, MPI_BYTE, previous, 1, MPI_COMM_WORLD);
            MPI_Recv(in, MESSAGE_WORDS, MPI_UINT64_T, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            continue;
        }
        MPI_Recv(NULL, 0, MPI_BYTE, next, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        took = MPI_Wtime();
        MPI_Ssend(out, MESSAGE_WORDS, MPI_UINT64_T, next, 0, MPI_COMM_WORLD);
        took = MPI_Wtime() - took;
    }
    return took;
}

int main(int argc, char **argv)
{
    char node[MPI_MAX_PROCESSOR_NAME + NAME_SIZE] = "", next[NAME_SIZE] = "";
    int rank, size, length;
    double memory = 1e9, link = 1e9;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(node, &length);
    if (getenv("SLURMD_NODENAME"))
        snprintf(node, NAME_SIZE, "%s", getenv("SLURMD_NODENAME"));
    MPI_Sendrecv(node, NAME_SIZE - 1, MPI_CHAR, (rank + size - 1) % size, 2, next, NAME_SIZE - 1,
                 MPI_CHAR, (rank + 1) % size, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    uint64_t *words = malloc(MEMORY_WORDS * sizeof *words);
    if (!words)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    for (int round = 0; round < ROUNDS; round++) {
        double took = MPI_Wtime();
        fill(words, MEMORY_WORDS, (uint64_t)rank + (uint64_t)round);
        verify(words, MEMORY_WORDS, (uint64_t)rank + (uint64_t)round, "its memory", node);
        took = MPI_Wtime() - took;
        memory = took < memory ? took : memory;
        if (size == 1)
            continue;
        took = time_link(words, words + MESSAGE_WORDS, rank, size);
        link = took < link ? took : link;
        verify(words + MESSAGE_WORDS, MESSAGE_WORDS,
               (uint64_t)((rank + size - 1) % size) + (uint64_t)round, "a message", node);
    }
    printf("probe %s - %.1f\n", node, 2.0 * MEMORY_WORDS * sizeof *words / 1e6 / memory);
    if (size > 1)
        printf("probe %s %s %.1f\n", node, next, MESSAGE_WORDS * sizeof *words / 1e6 / link);
    free(words);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
