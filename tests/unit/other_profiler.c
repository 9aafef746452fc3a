/* An NCCL profiler that records nothing, inside a network plugin. */
#include "../../spank/tracker/nccl/abi.h"

static int init(void **context, uint64_t id, int *mask, const char *name, int nodes, int size,
                int rank, void *logger)
{
    (void)id, (void)name, (void)nodes, (void)size, (void)rank, (void)logger;
    *context = NULL;
    *mask = 0;
    return 0;
}

const struct nccl_profiler ncclProfiler_v5 = {"other", .init_v5 = init};
const int ncclNetPlugin_v10 = 0;
