/* The table of libraries. */
#include "proto/library.h"

static const struct library libraries[] = {
    [PAGE_MPI] = {.name = "MPI",
                  .calls = call_rows,
                  .call_count = COUNT(call_rows),
                  .init = "MPI_Init",
                  .finished = "past MPI_Finalize",
                  .aborted = "gone, by MPI_Abort",
                  .dead = "dead, without MPI_Finalize",
                  .cycle_advice = "Post receives first, or use MPI_Sendrecv: a send returns early "
                                  "only while it is small.",
                  .inside_advice =
                      "The program has done its part, so suspect the MPI library or the fabric."},
};

const struct library *world_library(const struct world *world)
{
    return &libraries[world->kind];
}

const struct call_row *world_call(const struct world *world, unsigned call)
{
    const struct library *library = world_library(world);
    return &library->calls[call < library->call_count ? call : 0];
}
