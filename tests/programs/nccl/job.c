/* Jobs for the stand-in NCCL, healthy and hung.
 *
 *   nccl-job [-4] [-r RANK] [-s FILE] [-u FILE] FOLDER SHAPE
 *
 * The ranks meet in FOLDER, which starts empty. -4 chooses interface v4. RANK, by default 1, is the
 * odd one. What is held goes on once FILE exists, by default FOLDER/go. Each shape starts after
 * three AllReduce, except late-first; with -s, only once that FILE exists.
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

#define COUNT 1024
#define WORLD_ID 0x1000

static struct comm *world;
static int rank, size, odd_rank = 1, left, right;
static bool odd;
static const char *go;

static void all_reduce(int times)
{
    for (int i = 0; i < times; i++)
        nccl_call(world, "AllReduce", COUNT, 0);
}

static void ring(void)
{
    nccl_group_start();
    nccl_call(world, "Recv", COUNT, left);
    nccl_call(world, "Send", COUNT, right);
    nccl_group_end();
}

/* The program's own work, after it has waited for the GPU. */
static void checkpoint(void)
{
    gpu_synchronize();
    wait_for_file(go);
}

static void healthy(void)
{
    nccl_call(world, "AllGather", COUNT, 0);
    nccl_call(world, "Broadcast", COUNT, size - 1);
    ring();
    nccl_call(world, "ReduceScatter", COUNT, 0);
}

static void resting(void)
{
    healthy();
    checkpoint();
}

static void late(void)
{
    if (odd)
        checkpoint();
    all_reduce(1);
}

static void missing(void)
{
    if (odd)
        checkpoint();
    else
        all_reduce(1);
}

static void different(void)
{
    nccl_call(world, odd ? "AllGather" : "AllReduce", COUNT, 0);
}

static void different_size(void)
{
    nccl_call(world, "AllReduce", odd ? 2 * COUNT : COUNT, 0);
}

static void dead(void)
{
    if (odd)
        _exit(0);
    all_reduce(1);
}

static void killed(void)
{
    if (odd)
        raise(SIGKILL);
    all_reduce(1);
}

static void cycle_first(void)
{
    nccl_call(world, "Recv", COUNT, left);
    nccl_call(world, "Send", COUNT, right);
}

static void cycle(void)
{
    ring();
    cycle_first();
}

static void held(void)
{
    if (odd)
        gpu_compute_until(go);
    all_reduce(1);
}

static void stuck(void)
{
    fabric_stall_until(go);
    all_reduce(1);
}

static void ahead(void)
{
    held();
    all_reduce(300);
}

/* By more than the tracker's history. */
static void far_ahead(void)
{
    held();
    all_reduce(1500);
}

static void ahead_different(void)
{
    different();
    all_reduce(300);
}

static void graphs(void)
{
    graph_begin_capture();
    all_reduce(1);
    graph_end_capture();
    graph_launch();
    if (odd)
        checkpoint();
    graph_launch();
}

static void sub(void)
{
    int half = rank % 2;
    struct comm *own =
        nccl_comm_init(WORLD_ID + 1U + (unsigned)half, (size + 1 - half) / 2, rank / 2);
    nccl_call(own, "AllReduce", COUNT, 0);
    nccl_call(own, odd ? "AllGather" : "AllReduce", COUNT, 0);
    all_reduce(1);
    nccl_comm_destroy(own);
}

static void crossed(void)
{
    struct comm *second = nccl_comm_init(WORLD_ID + 1, size, rank);
    nccl_call(second, "AllReduce", COUNT, 0);
    nccl_call(odd ? second : world, "AllReduce", COUNT, 0);
    nccl_call(odd ? world : second, "AllReduce", COUNT, 0);
    nccl_comm_destroy(second);
}

/* Each part looks like a hang to a reader who overlooks one of NCCL's rules. */
static void groups(void)
{
    nccl_group_start();
    nccl_call(world, "AllReduce", odd ? COUNT : 2 * COUNT, 0);
    nccl_call(world, "AllReduce", odd ? 2 * COUNT : COUNT, 0);
    nccl_group_end();
    nccl_group_start();
    for (int i = 0; i < 4; i++) {
        nccl_group_start();
        nccl_call(world, i < 2 ? "Recv" : "Send", COUNT, i < 2 ? left : right);
        nccl_group_end();
    }
    nccl_group_end();
    nccl_call(world, "Broadcast", COUNT, 0);
    checkpoint();
}

static void open_group(void)
{
    nccl_group_start();
    all_reduce(1);
    if (odd)
        wait_for_file(go);
    nccl_group_end();
}

static void simulated(void)
{
    if (odd) {
        nccl_group_start();
        nccl_call(world, "AllGather", COUNT, 0);
        nccl_group_simulate_end();
    }
    all_reduce(1);
    checkpoint();
}

static void to_self(void)
{
    left = right = rank;
    ring();
    checkpoint();
}

static void roots(void)
{
    nccl_group_start();
    nccl_call(world, "Broadcast", COUNT, 0);
    nccl_call(world, "Broadcast", COUNT, 1);
    nccl_group_end();
    checkpoint();
}

/* More communicators than the tracker's table holds, one after another. */
static void churn(void)
{
    for (unsigned i = 1; i <= 260; i++) {
        struct comm *comm = nccl_comm_init(WORLD_ID + i, size, rank);
        if (i < 10)
            nccl_call(comm, "AllReduce", COUNT, 0);
        nccl_comm_destroy(comm);
    }
    checkpoint();
}

/* The same, all at once. */
static void crowd(void)
{
    struct comm *comms[260];
    for (unsigned i = 0; i < 260; i++)
        comms[i] = nccl_comm_init(WORLD_ID + 1 + i, size, rank);
    nccl_group_start();
    nccl_call(comms[259], "AllReduce", COUNT, 0);
    all_reduce(1);
    nccl_group_end();
    checkpoint();
    for (unsigned i = 0; i < 260; i++)
        nccl_comm_destroy(comms[i]);
}

/* NCCL unloads the plugin in between. */
static void reload(void)
{
    nccl_comm_destroy(world);
    world = nccl_comm_init(WORLD_ID + 1, size, rank);
    all_reduce(1);
    checkpoint();
}

static const struct shape {
    const char *name;
    void (*run)(void);
} shapes[] = {{"healthy", healthy},
              {"resting", resting},
              {"late", late},
              {"late-first", healthy},
              {"missing", missing},
              {"different", different},
              {"size", different_size},
              {"dead", dead},
              {"killed", killed},
              {"cycle", cycle},
              {"cycle-first", cycle_first},
              {"held", held},
              {"stuck", stuck},
              {"ahead", ahead},
              {"far-ahead", far_ahead},
              {"ahead-different", ahead_different},
              {"graphs", graphs},
              {"sub", sub},
              {"crossed", crossed},
              {"groups", groups},
              {"open-group", open_group},
              {"simulated", simulated},
              {"self", to_self},
              {"roots", roots},
              {"churn", churn},
              {"crowd", crowd},
              {"reload", reload},
              {NULL, NULL}};

static int number_in(const char *name, const char *other)
{
    return (int)strtol(getenv(name) ?: getenv(other) ?: "0", NULL, 10);
}

int main(int argc, char **argv)
{
    static char default_go[4096];
    const char *start = NULL; /* the shape begins once this file exists */
    int interface = 5;
    for (int option; (option = getopt(argc, argv, "4r:s:u:")) != -1;) {
        if (option == '4')
            interface = 4;
        else if (option == 'r')
            odd_rank = (int)strtol(optarg, NULL, 10);
        else if (option == 's')
            start = optarg;
        else if (option == 'u')
            go = optarg;
        else
            return 2;
    }
    const struct shape *shape = shapes;
    while (argc - optind == 2 && shape->name && strcmp(shape->name, argv[optind + 1]) != 0)
        shape++;
    rank = number_in("RANK", "SLURM_PROCID");
    size = number_in("WORLD_SIZE", "SLURM_NTASKS");
    if (argc - optind != 2 || !shape->name || size < 2)
        errx(2, "usage, with two ranks or more: nccl-job [-4] [-r RANK] [-s FILE] [-u FILE] FOLDER "
                "SHAPE");
    snprintf(default_go, sizeof default_go, "%s/go", argv[optind]);
    go = go ?: default_go;
    odd = rank == odd_rank;
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    setvbuf(stdout, NULL, _IOLBF, 0);

    nccl_start(argv[optind], interface);
    world = nccl_comm_init(WORLD_ID, size, rank);
    if (odd && strcmp(shape->name, "late-first") == 0)
        wait_for_file(go);
    all_reduce(3);
    gpu_synchronize();
    printf("rank %d ready\n", rank);
    if (start)
        wait_for_file(start);
    shape->run();
    nccl_comm_destroy(world);
    printf("rank %d done\n", rank);
    return 0;
}
