/* random SEED [FILE | broken]: a random MPI program, the same on every rank, that checks its data.
 *
 * It is a list of steps, each of which can finish once the earlier ones have begun everywhere, so
 * it is correct whatever MPI buffers. With FILE, one rank says "computing" at some step, and does
 * so until FILE exists. With `broken`, rank 0 first says "culprit RANK: FAULT", and the job hangs.
 * Rank 0 says "begun" in any case. All of this goes to standard error. It takes at least 4 ranks.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "finalize.h"
#include "share_cpu.h"
#include "until.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define WORLD MPI_COMM_WORLD
#define STEPS 40
#define LARGE 100000 /* ints: past the eager limits */
#define MAX_PENDING 1024

/* One step, as this rank sees it. `dice` is the same on all ranks of `comm`. */
struct step {
    MPI_Comm comm;
    int rank, size, tag, count;
    uint64_t dice;
};

/* A buffer, and what it must hold once its operation is complete: first, first + stride, ... */
struct data {
    int *at, count, first, stride;
};

static struct {
    MPI_Request requests[MAX_PENDING];
    struct data data[MAX_PENDING];
    int count;
} pending;

/* After a fault there are stray messages, which MPI_ANY_TAG would take. */
static bool strays;

static int roll(uint64_t *dice, int sides)
{
    uint64_t mixed = *dice += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (int)((mixed ^ mixed >> 31) % (uint64_t)sides);
}

static struct data expect(int count, int first, int stride)
{
    return (struct data){calloc((size_t)count + 1, sizeof(int)), count, first, stride};
}

static struct data filled(int count, int first)
{
    struct data data = expect(count, first, 1);
    for (int i = 0; i < count; i++)
        data.at[i] = first + i;
    return data;
}

static void check(struct data data)
{
    for (int i = 0; i < data.count; i++) {
        if (data.at[i] != data.first + i * data.stride) {
            fprintf(stderr, "wrong data: item %d is %d\n", i, data.at[i]);
            MPI_Abort(WORLD, 1);
        }
    }
    free(data.at);
}

static void complete(int way)
{
    static MPI_Status statuses[MAX_PENDING];
    int index, done = 0;
    if (way == 0)
        MPI_Waitall(pending.count, pending.requests, statuses);
    while (way == 1 && !done)
        MPI_Testall(pending.count, pending.requests, &done, statuses);
    for (int i = 0; i < pending.count; i++) {
        if (way == 2)
            MPI_Wait(&pending.requests[i], MPI_STATUS_IGNORE);
        if (way == 3)
            MPI_Waitany(pending.count, pending.requests, &index, MPI_STATUS_IGNORE);
        for (done = 0; way == 4 && !done;)
            MPI_Test(&pending.requests[i], &done, MPI_STATUS_IGNORE);
    }
    while (pending.count)
        check(pending.data[--pending.count]);
}

static MPI_Request *later(struct data data)
{
    pending.data[pending.count] = data;
    return &pending.requests[pending.count++];
}

static void send_somehow(const struct step *step, int to, int way)
{
    struct data out = filled(step->count, step->tag);
    if (way < 2) {
        (way ? MPI_Ssend : MPI_Send)(out.at, out.count, MPI_INT, to, step->tag, step->comm);
        check(out);
    } else {
        (way == 2 ? MPI_Isend : MPI_Issend)(out.at, out.count, MPI_INT, to, step->tag, step->comm,
                                            later(out));
    }
}

static void receive_somehow(const struct step *step, int from, int tag, int way)
{
    struct data in = expect(step->count, step->tag, 1);
    MPI_Status status = {.MPI_SOURCE = from, .MPI_TAG = tag};
    if (way == 0) {
        MPI_Irecv(in.at, in.count, MPI_INT, from, tag, step->comm, later(in));
        return;
    }
    if (way == 1)
        MPI_Probe(from, tag, step->comm, &status);
    for (int found = 0; way == 2 && !found;)
        MPI_Iprobe(from, tag, step->comm, &found, &status);
    MPI_Recv(in.at, in.count, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, step->comm, &status);
    check(in);
}

static void one_message(struct step *step)
{
    int from = roll(&step->dice, step->size);
    int to = (from + 1 + roll(&step->dice, step->size - 1)) % step->size;
    int wild = roll(&step->dice, 4), way = roll(&step->dice, 16);
    if (step->rank == from)
        send_somehow(step, to, way % 4);
    if (step->rank == to)
        receive_somehow(step, wild == 0 ? MPI_ANY_SOURCE : from,
                        wild == 1 && !strays ? MPI_ANY_TAG : step->tag, way / 4);
}

/* The barrier keeps later messages from a receive that would take any. */
static void all_to_one(struct step *step)
{
    int to = roll(&step->dice, step->size), way = roll(&step->dice, 16);
    bool any_tag = roll(&step->dice, 2) && !strays;
    if (step->rank != to)
        send_somehow(step, to, way % 4);
    for (int i = 1; step->rank == to && i < step->size; i++)
        receive_somehow(step, MPI_ANY_SOURCE, any_tag ? MPI_ANY_TAG : step->tag, 1 + way / 4 % 3);
    if (any_tag)
        MPI_Barrier(step->comm);
}

static void shift(struct step *step)
{
    int by = 1 + roll(&step->dice, step->size - 1), way = roll(&step->dice, 6);
    int to = (step->rank + by) % step->size, from = (step->rank + step->size - by) % step->size;
    if (way < 4) {
        receive_somehow(step, from, step->tag, 0);
        send_somehow(step, to, way);
        return;
    }
    struct data out = filled(step->count, step->tag), in = expect(step->count, step->tag, 1);
    MPI_Request both[2];
    MPI_Status statuses[2];
    if (way == 4) {
        MPI_Sendrecv(out.at, out.count, MPI_INT, to, step->tag, in.at, in.count, MPI_INT, from,
                     step->tag, step->comm, statuses);
    } else {
        MPI_Recv_init(in.at, in.count, MPI_INT, from, step->tag, step->comm, &both[0]);
        MPI_Send_init(out.at, out.count, MPI_INT, to, step->tag, step->comm, &both[1]);
        MPI_Startall(2, both);
        MPI_Waitall(2, both, statuses);
        for (int i = 0; i < 2; i++)
            MPI_Start(&both[i]);
        for (int i = 0; i < 2; i++) {
            MPI_Wait(&both[i], statuses);
            MPI_Request_free(&both[i]);
        }
    }
    check(out);
    check(in);
}

static void barrier(struct step *step)
{
    if (roll(&step->dice, 2))
        MPI_Barrier(step->comm);
    else
        MPI_Ibarrier(step->comm, later(expect(0, 0, 0)));
}

static void broadcast(struct step *step)
{
    int root = roll(&step->dice, step->size);
    struct data data =
        step->rank == root ? filled(step->count, step->tag) : expect(step->count, step->tag, 1);
    if (roll(&step->dice, 2)) {
        MPI_Ibcast(data.at, data.count, MPI_INT, root, step->comm, later(data));
        return;
    }
    MPI_Bcast(data.at, data.count, MPI_INT, root, step->comm);
    check(data);
}

static void reduce(struct step *step)
{
    int root = roll(&step->dice, step->size), way = roll(&step->dice, 3);
    struct data own = filled(step->count, step->tag);
    struct data total = expect(step->count, step->tag * step->size, step->size);
    if (way == 0) {
        *later(own) = MPI_REQUEST_NULL;
        MPI_Iallreduce(own.at, total.at, own.count, MPI_INT, MPI_SUM, step->comm, later(total));
        return;
    }
    if (way == 1)
        MPI_Allreduce(own.at, total.at, own.count, MPI_INT, MPI_SUM, step->comm);
    else
        MPI_Reduce(own.at, total.at, own.count, MPI_INT, MPI_SUM, root, step->comm);
    total.count = way == 1 || step->rank == root ? total.count : 0;
    check(own);
    check(total);
}

static void exchange(struct step *step)
{
    int root = roll(&step->dice, step->size), way = roll(&step->dice, 4);
    struct data out = filled(step->size, step->rank);
    struct data in = expect(step->size, way == 0 ? step->rank : 0, 1);
    if (way == 0) {
        MPI_Alltoall(out.at, 1, MPI_INT, in.at, 1, MPI_INT, step->comm);
    } else if (way == 1) {
        MPI_Allgather(out.at, 1, MPI_INT, in.at, 1, MPI_INT, step->comm);
    } else if (way == 2) {
        MPI_Gather(out.at, 1, MPI_INT, in.at, 1, MPI_INT, root, step->comm);
        in.count = step->rank == root ? in.count : 0;
    } else {
        MPI_Scatter(out.at, 1, MPI_INT, in.at, 1, MPI_INT, root, step->comm);
        in = (struct data){in.at, 1, root + step->rank, 0};
    }
    check(out);
    check(in);
}

enum { DROPS_SEND, DROPS_RECV, WRONG_TAG, WRONG_SOURCE, SKIPS_ALLREDUCE, ENTERS_BARRIER };
static const char *const faults[] = {"drops a Ssend",        "drops a Recv",
                                     "receives another tag", "receives from another rank",
                                     "skips an Allreduce",   "enters Barrier for Allreduce"};

/* `aside` is used for nothing else, so no later collective can stand in for the one skipped. */
static void go_wrong(int fault, int culprit, int rank, int size, MPI_Comm aside)
{
    int word = 0, tag = STEPS + 1, peer = (culprit + 1) % size;
    strays = true;
    if (fault >= SKIPS_ALLREDUCE) {
        if (rank != culprit)
            MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, aside);
        else if (fault == ENTERS_BARRIER)
            MPI_Barrier(aside);
    } else if (rank == peer && fault == DROPS_SEND) {
        MPI_Recv(&word, 1, MPI_INT, culprit, tag, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == peer) {
        MPI_Ssend(&word, 1, MPI_INT, culprit, tag, WORLD);
    } else if (rank == culprit && fault >= WRONG_TAG) {
        MPI_Recv(&word, 1, MPI_INT, (peer + (fault == WRONG_SOURCE)) % size,
                 tag + (fault == WRONG_TAG), WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    static void (*const kinds[])(struct step *) = {
        one_message, one_message, all_to_one, shift, shift, barrier, broadcast, reduce, exchange};
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (argc < 2 || size < 4)
        MPI_Abort(WORLD, 2);
    uint64_t dice = strtoull(argv[1], NULL, 10);
    bool broken = argc > 2 && strcmp(argv[2], "broken") == 0;
    int chosen = roll(&dice, size), moment = roll(&dice, STEPS), fault = roll(&dice, COUNT(faults));
    if (rank == 0 && broken)
        fprintf(stderr, "culprit %d: %s\n", chosen, faults[fault]);

    MPI_Comm comms[] = {WORLD, WORLD, WORLD, WORLD}, aside;
    MPI_Comm_dup(WORLD, &aside);
    MPI_Comm_dup(WORLD, &comms[1]);
    MPI_Comm_split(WORLD, rank % 2, -rank, &comms[2]);
    MPI_Comm_split(comms[1], rank < size / 2, rank, &comms[3]);
    MPI_Barrier(WORLD);
    if (rank == 0)
        fputs("begun\n", stderr);

    for (int number = 0; number < STEPS; number++) {
        struct step step = {.comm = comms[roll(&dice, COUNT(comms))], .tag = number + 1};
        begin_step();
        step.count = roll(&dice, 4) ? 1 + roll(&dice, 64) : LARGE;
        step.dice = (uint64_t)roll(&dice, INT32_MAX);
        MPI_Comm_rank(step.comm, &step.rank);
        MPI_Comm_size(step.comm, &step.size);
        if (number == moment && broken) {
            go_wrong(fault, chosen, rank, size, aside);
        } else if (number == moment && rank == chosen && argc > 2) {
            fputs("computing\n", stderr);
            lower_priority();
            compute_until(argv[2]);
        }
        kinds[roll(&dice, COUNT(kinds))](&step);
        /* Each rank has its own moments and ways to complete its requests. */
        uint64_t own = step.dice + (uint64_t)rank;
        if (roll(&own, 3) == 0)
            complete(roll(&own, 5));
    }
    complete(0);
    MPI_Barrier(WORLD);
    begin_step();
    finalize_together();
    return 0;
}
