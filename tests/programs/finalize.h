/* An MPI_Finalize that returns, also under MPICH 4.0 over UCX's TCP transport.
 *
 * There a rank waits for an answer from each peer that it has sent to, while a peer that already
 * has its own answers has gone on to the launcher's barrier, and answers no more. That cannot
 * happen if all have sent to all, and none answers before it has asked. So the ranks exchange a
 * message, and then meet outside MPI, at a file in /tmp, which the sandbox's nodes share.
 */
#pragma once

#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

static inline void finalize_together(void)
{
    char path[] = "/tmp/rollcall-finalize-XXXXXX";
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        close(mkstemp(path));
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    int meeting = open(path, O_WRONLY | O_APPEND);
    if (meeting < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);

    /* MPI_Alltoall would relay such small messages through a few neighbours. */
    for (int ahead = 1; ahead < size; ahead++)
        MPI_Sendrecv(NULL, 0, MPI_INT, (rank + ahead) % size, 0, NULL, 0, MPI_INT,
                     (rank + size - ahead) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        unlink(path);

    if (write(meeting, "", 1) != 1)
        MPI_Abort(MPI_COMM_WORLD, 1);
    while (lseek(meeting, 0, SEEK_END) < size)
        usleep(1000);
    close(meeting);
    MPI_Finalize();
}
