/* shapes SHAPE [FILE]: MPI jobs that hang, and healthy ones that look as if they did.
 *
 * It takes an even number of ranks, at least 4. Rank 0 says "begun" on standard error once all have
 * met. A broken shape never ends, and rank 2 is to blame unless its comment says otherwise. A
 * healthy one ends well once FILE exists.
 */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "finalize.h"
#include "until.h"

#define WORLD MPI_COMM_WORLD
#define CULPRIT 2
#define LARGE (1 << 20) /* ints: far past any eager limit */
#define FRAME static __attribute__((noinline))

static int rank, size, word, large[LARGE];
static const char *file;
static volatile sig_atomic_t woken;

FRAME int sum(MPI_Comm comm, int own)
{
    int total = 0;
    MPI_Allreduce(&own, &total, 1, MPI_INT, MPI_SUM, comm);
    return total;
}

static void receive(int source, int tag)
{
    MPI_Recv(&word, 1, MPI_INT, source, tag, WORLD, MPI_STATUS_IGNORE);
}

static void wake(int number)
{
    woken = number;
}

/* Without a file it is one sleep, so that the rank uses no CPU at all. */
FRAME void doze(void)
{
    while (!woken && !has_appeared(file))
        usleep(file ? 200000 : 3600000000U);
}

/* Broken shapes */

static void mismatch(void)
{
    if (rank == CULPRIT)
        MPI_Barrier(WORLD);
    else
        sum(WORLD, 1);
}

static void other_root(void)
{
    MPI_Bcast(large, LARGE, MPI_INT, rank == CULPRIT ? CULPRIT : 0, WORLD);
}

/* Any size but none would end in an error for a truncated message. */
static void other_op(void)
{
    MPI_Allreduce(MPI_IN_PLACE, large, rank == CULPRIT ? 0 : LARGE, MPI_INT,
                  rank == CULPRIT ? MPI_MAX : MPI_SUM, WORLD);
}

FRAME void library_write(MPI_Comm own, int items)
{
    if (items)
        sum(own, items);
}

static void skip(void)
{
    MPI_Comm own;
    MPI_Comm_dup(WORLD, &own);
    library_write(own, rank != CULPRIT);
}

static void skip_io(void)
{
    MPI_File out;
    MPI_Info hints;
    MPI_Datatype column;
    char path[] = "/tmp/rollcall-shapes-XXXXXX";
    if (rank == 0)
        close(mkstemp(path));
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "romio_cb_write", "enable");
    if (MPI_File_open(WORLD, path, MPI_MODE_WRONLY, hints, &out) != MPI_SUCCESS)
        MPI_Abort(WORLD, 1);
    /* Interleaved, so that the ranks must exchange their data. */
    MPI_Type_vector(64, 1, size, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_File_set_view(out, rank * (MPI_Offset)sizeof(int), MPI_INT, column, "native", hints);
    if (rank == 0)
        unlink(path);
    if (rank != CULPRIT)
        MPI_File_write_all(out, large, 64, MPI_INT, MPI_STATUS_IGNORE);
}

static void early_finalize(void)
{
    if (rank == CULPRIT) {
        MPI_Finalize();
        exit(0);
    }
    sum(WORLD, 1);
}

/* All are to blame. */
static void ring(void)
{
    MPI_Send(large, LARGE, MPI_INT, (rank + 1) % size, 0, WORLD);
    MPI_Recv(large, LARGE, MPI_INT, (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Member N of a new communicator gets N + 1 messages with each of four tags from each other one. */
static void exchange_in_order(int key)
{
    MPI_Comm comm;
    MPI_Request request;
    int own, in;
    MPI_Comm_split(WORLD, 0, key, &comm);
    MPI_Comm_rank(comm, &own);
    for (int to = 0; to < size; to++) {
        for (int i = 0; i < 4 * (to + 1) * size; i++) {
            int from = i % size, tag = i / size % 4;
            if (own == from && own != to) {
                MPI_Send(&word, 1, MPI_INT, to, tag, comm);
            } else if (own == to && own != from) {
                MPI_Irecv(&in, 1, MPI_INT, from, tag, comm, &request);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            }
        }
    }
    MPI_Comm_free(&comm);
}

/* Ranks 1 and 2. The proof needs exact counts, from two communicators that get the same handle. */
static void pair(void)
{
    exchange_in_order(-rank);
    exchange_in_order(rank);
    if (rank == 1 || rank == 2)
        receive(3 - rank, 0);
}

/* Ranks 1 and 2. */
static void waitall(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (rank != 1 && rank != 2)
        return;
    for (int i = 0; i < 2; i++)
        MPI_Irecv(&large[i], 1, MPI_INT, 3 - rank, i, WORLD, &requests[i]);
    MPI_Waitall(2, requests, statuses);
}

static void iallreduce(void)
{
    MPI_Request request;
    if (rank == CULPRIT) {
        receive(0, 0);
        return;
    }
    MPI_Iallreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void other_tag(void)
{
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, CULPRIT, 7, WORLD);
    if (rank == CULPRIT)
        receive(0, 8);
}

/* It dies once all have connected to it: MPICH aborts a rank whose connection fails. */
static void dead(void)
{
    for (int i = 1; rank == CULPRIT && i < size; i++)
        receive(MPI_ANY_SOURCE, 0);
    if (rank == CULPRIT)
        _exit(0);
    MPI_Send(&word, 1, MPI_INT, CULPRIT, 0, WORLD);
    sum(WORLD, 1);
}

/* SIGUSR1 or the file ends the wait. */
static void asleep(void)
{
    if (rank == CULPRIT)
        doze();
    sum(WORLD, 1);
}

/* All are to blame. */
static void poll_in_vain(void)
{
    for (int found = 0; !found;)
        MPI_Iprobe(MPI_ANY_SOURCE, 7, WORLD, &found, MPI_STATUS_IGNORE);
}

/* All but ranks 24 to 31. */
static void case5(void)
{
    if (rank < 24 || rank > 31)
        doze();
    sum(WORLD, 1);
}

/* It hangs for as long as the file does. */
static void read_file(void)
{
    if (rank == CULPRIT) {
        int fd = file ? open(file, O_RDONLY) : -1;
        while (read(fd, large, sizeof large) > 0)
            continue;
    }
    sum(WORLD, 1);
}

/* Healthy shapes */

static void loop_in(MPI_Comm comm)
{
    for (unsigned round = 0; !sum(comm, round % 16 == 0 && has_appeared(file)); round++)
        continue;
}

static void loop(void)
{
    loop_in(WORLD);
}

static void serial(void)
{
    if (rank == 0)
        compute_until(file);
    MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
}

static void hand_out(void)
{
    compute_until(file);
    for (int worker = 1; worker < size; worker++)
        MPI_Send(&word, 1, MPI_INT, worker, 0, WORLD);
}

static void master(void)
{
    if (rank == 0)
        hand_out();
    else
        receive(MPI_ANY_SOURCE, MPI_ANY_TAG);
}

static void polling(void)
{
    MPI_Request request;
    if (rank == 0) {
        hand_out();
        return;
    }
    MPI_Irecv(&word, 1, MPI_INT, 0, 0, WORLD, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static int *slow_page;

static void page_in(int number)
{
    (void)number;
    compute_until(file);
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): on Linux it is one system call */
    mprotect(slow_page, 4096, PROT_READ);
}

/* Rank 1 is inside Send, and rank 2 inside the matching Recv. The data has gaps, so that the
 * library reads it, and not the kernel. */
static void slow(void)
{
    MPI_Datatype gaps;
    MPI_Type_vector(4, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    if (rank == 1) {
        slow_page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        signal(SIGSEGV, page_in);
        MPI_Send(slow_page, 1, gaps, 2, 0, WORLD);
    } else if (rank == 2) {
        MPI_Recv(large, 4, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&gaps);
}

static void reduce_slowly(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    compute_until(file);
}

/* All are inside the same Allreduce. */
static void slow_op(void)
{
    MPI_Op op;
    MPI_Op_create(reduce_slowly, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, op, WORLD);
    MPI_Op_free(&op);
}

static void root_first(void)
{
    if (rank != 0)
        compute_until(file);
    MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    MPI_Finalize();
    exit(0);
}

static void own_comm(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank < size / 2, rank, &half);
    if (rank < size / 2)
        loop_in(half);
    else
        compute_until(file);
    MPI_Comm_free(&half);
}

static void *compute_and_send(void *unused)
{
    compute_until(file);
    MPI_Send(&rank, 1, MPI_INT, rank ^ 1, 0, WORLD);
    return unused;
}

static void threads(void)
{
    pthread_t sender;
    if (pthread_create(&sender, NULL, compute_and_send, NULL))
        MPI_Abort(WORLD, 1);
    receive(rank ^ 1, 0);
    pthread_join(sender, NULL);
}

/* Each rank sends to one on the other node before it receives. That works while the messages are
 * under the eager limit, however long the network takes, and is a deadlock above it. */
static void send_then_receive(int messages, int ints)
{
    for (int i = 0; i < messages; i++)
        MPI_Send(large, ints, MPI_INT, (rank + size / 2) % size, 0, WORLD);
    for (int i = 0; i < messages; i++)
        MPI_Recv(large, ints, MPI_INT, (rank + size / 2) % size, 0, WORLD, MPI_STATUS_IGNORE);
}

static void eager(void)
{
    doze();
    send_then_receive(4000, 1024);
}

static void past_eager(void)
{
    send_then_receive(1, 128 * 1024);
}

static const struct shape {
    const char *name;
    void (*run)(void);
} shapes[] = {
    {"mismatch", mismatch}, {"root", other_root},
    {"op", other_op},       {"skip", skip},
    {"skip-io", skip_io},   {"finalize", early_finalize},
    {"ring", ring},         {"pair", pair},
    {"waitall", waitall},   {"iallreduce", iallreduce},
    {"tag", other_tag},     {"dead", dead},
    {"init", mismatch},     {"asleep", asleep},
    {"poll", poll_in_vain}, {"case5", case5},
    {"read", read_file},    {"loop", loop},
    {"serial", serial},     {"master", master},
    {"polling", polling},   {"slow", slow},
    {"slow-op", slow_op},   {"root-first", root_first},
    {"own-comm", own_comm}, {"threads", threads},
    {"eager", eager},       {"past-eager", past_eager},
    {NULL, NULL},
};

/* Slurm's variable comes last: under mpirun it numbers the nodes. */
static long rank_by_launcher(void)
{
    const char *names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *rank = getenv(names[i]);
        if (rank)
            return strtol(rank, NULL, 10);
    }
    return 0;
}

int main(int argc, char **argv)
{
    const struct shape *shape = shapes;
    while (shape->name && (argc < 2 || strcmp(shape->name, argv[1]) != 0))
        shape++;
    if (!shape->name) {
        fputs("usage: shapes SHAPE [FILE]\n", stderr);
        return 2;
    }
    file = argv[2];
    signal(SIGUSR1, wake);
    while (strcmp(shape->name, "init") == 0 && rank_by_launcher() == CULPRIT)
        pause();

    int level = MPI_THREAD_MULTIPLE;
    if (shape->run == threads)
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (size < 4 || size % 2 || level != MPI_THREAD_MULTIPLE)
        MPI_Abort(WORLD, 2);
    MPI_Barrier(WORLD);
    if (rank == 0)
        fputs("begun\n", stderr);
    shape->run();
    MPI_Barrier(WORLD);
    finalize_together();
    return 0;
}
