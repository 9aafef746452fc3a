/* The table of libraries. */
#include "proto/library.h"

#define COLLECTIVE(call, whose)                                                                    \
    {                                                                                              \
        call, .shape = SHAPE_COLLECTIVE, .needs = (whose)                                          \
    }

static const struct call_row nccl_rows[NCCL_FUNCTIONS] = {
    [NCCL_OTHER] = COLLECTIVE("an NCCL call", NEEDS_SOME),
    [NCCL_ALL_REDUCE] = COLLECTIVE("ncclAllReduce", NEEDS_ALL),
    [NCCL_ALL_GATHER] = COLLECTIVE("ncclAllGather", NEEDS_ALL),
    [NCCL_REDUCE_SCATTER] = COLLECTIVE("ncclReduceScatter", NEEDS_ALL),
    [NCCL_BROADCAST] = COLLECTIVE("ncclBroadcast", NEEDS_ROOT),
    [NCCL_REDUCE] = COLLECTIVE("ncclReduce", ROOT_NEEDS_ALL),
    [NCCL_SEND] = {"ncclSend", .shape = SHAPE_MESSAGE, .peer = 4, .sends = OP_SEND},
    [NCCL_RECV] = {"ncclRecv", .shape = SHAPE_MESSAGE, .source = 4},
};

static const struct library libraries[] = {
    [PAGE_MPI] = {.name = "MPI",
                  .calls = call_rows,
                  .call_count = COUNT(call_rows),
                  .outside = "outside MPI",
                  .init = "MPI_Init",
                  .finished = "past MPI_Finalize",
                  .aborted = "gone, by MPI_Abort",
                  .dead = "dead, without MPI_Finalize",
                  .cycle_advice = "Post receives first, or use MPI_Sendrecv: a send returns early "
                                  "only while it is small.",
                  .inside_advice =
                      "The program has done its part, so suspect the MPI library or the fabric."},
    [PAGE_NCCL] = {.name = "NCCL",
                   .calls = nccl_rows,
                   .call_count = COUNT(nccl_rows),
                   .queues_calls = true,
                   .outside = "on the host, outside NCCL",
                   .init = "ncclCommInitRank",
                   .finished = "past ncclCommDestroy",
                   .aborted = "gone, by ncclCommAbort",
                   .dead = "dead, without ncclCommDestroy",
                   .cycle_advice =
                       "Put each rank's sends and receives in one group: ncclGroupStart, "
                       "or batch_isend_irecv in PyTorch.",
                   .inside_advice =
                       "The program has done its part, so suspect the fabric or a GPU."},
};

const struct library *library_of(int64_t kind)
{
    bool known = kind >= 0 && kind < (int64_t)COUNT(libraries) && libraries[kind].name;
    return &libraries[known ? kind : PAGE_MPI];
}

const struct library *world_library(const struct world *world)
{
    return &libraries[world->kind];
}

const struct call_row *world_call(const struct world *world, unsigned call)
{
    const struct library *library = world_library(world);
    return &library->calls[call < library->call_count ? call : 0];
}
