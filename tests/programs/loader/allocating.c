/* Makes each kind of MPI call for which the tracker allocates, and prints the results. On standard
 * error it describes its tracker's page. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ipc/page.h"

#define MESSAGES (PAGE_HANDLES + 44)

static void describe(const struct page *page)
{
    const struct page_legend *legend = (const struct page_legend *)(page + 1);
    unsigned sent = 0, received = 0, main_is_helper = 0;
    for (int i = 0; i < PAGE_BUCKETS; i++) {
        sent += page->peers[0].sent[i];
        received += page->peers[0].got[i];
    }
    for (int i = 0; i < PAGE_HELPERS; i++)
        main_is_helper |= page->helpers[i] == getpid();
    fprintf(stderr, "kind %u, last %s, main is helper %u\n", legend->kind,
            legend->call_names[page->head.calls[0].call], main_is_helper);
    if (page->head.inexact)
        fputs("inexact\n", stderr);
    else
        fprintf(stderr, "sent %u, received %u\n", sent, received);
}

int main(void)
{
    static int out[MESSAGES], in[MESSAGES];
    static MPI_Request requests[2 * MESSAGES];
    MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;
    MPI_Comm part;
    int level, sum = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Irecv(&in[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, part, &requests[i]);
    for (int i = 0; i < MESSAGES; i++) {
        out[i] = i;
        MPI_Isend(&out[i], 1, MPI_INT, 0, i, part, &requests[MESSAGES + i]);
    }
    int result = MPI_Waitall(2 * MESSAGES, requests, no_statuses);
    for (int i = 0; i < MESSAGES; i++)
        sum += in[i] == i;
    printf("result %d, in order %d\n", result, sum);

    char line[512];
    void *page;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, "/memfd:" PAGE_NAME) && sscanf(line, "%p", &page) == 1)
            describe(page);
    MPI_Comm_free(&part);
    return MPI_Finalize();
}
