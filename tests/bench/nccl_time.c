/* nccl-time TRACKER: prints the nanoseconds that the NCCL tracker's callbacks take for one
 * collective, on the calling thread and then on the proxy thread. */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <time.h>

#include "../../spank/tracker/nccl/abi.h"

#define BATCH 256
#define BATCHES 4000
#define CHANNELS 16

static const struct nccl_profiler *profiler;
static void *context;

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *start(struct nccl_event *event, void *parent)
{
    void *handle;
    event->parent = parent;
    profiler->start_event(context, &handle, event);
    return handle;
}

static void *call(void)
{
    static struct nccl_event group_api = {.type = EVENT_GROUP_API, .group_api = {false, 2}},
                             coll_api = {.type = EVENT_COLL_API,
                                         .coll_api = {"ReduceScatter", 1024, "ncclBfloat16"}},
                             plan = {.type = EVENT_PLAN},
                             coll = {.type = EVENT_COLL, .coll.channels = CHANNELS};
    void *group = start(&group_api, NULL);
    profiler->record_state(group, STATE_GROUP_STARTED, NULL);
    void *called = start(&coll_api, group);
    profiler->stop_event(called);
    profiler->record_state(group, STATE_GROUP_ENDING, NULL);
    start(&plan, NULL);
    void *launched = start(&coll, called);
    profiler->stop_event(launched);
    profiler->stop_event(group);
    return launched;
}

static void complete(void *launched)
{
    static struct nccl_event kernel = {.type = EVENT_KERNEL_CHANNEL};
    void *channels[CHANNELS];
    for (int i = 0; i < CHANNELS; i++)
        channels[i] = start(&kernel, launched);
    for (int i = 0; i < CHANNELS; i++) {
        profiler->record_state(channels[i], STATE_KERNEL_STOP, &(uint64_t){0});
        profiler->stop_event(channels[i]);
    }
}

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL, *launched[BATCH];
    int mask = 0;
    double calling = 0, completing = 0;
    profiler = library ? dlsym(library, "ncclProfiler_v5") : NULL;
    if (!profiler || profiler->init_v5(&context, 1, &mask, NULL, 1, 8, 0, NULL) || !context)
        errx(1, "the tracker did not start");
    for (int batch = 0; batch < BATCHES; batch++) {
        double before = nanoseconds();
        for (int i = 0; i < BATCH; i++)
            launched[i] = call();
        double between = nanoseconds();
        for (int i = 0; i < BATCH && mask & EVENT_KERNEL_CHANNEL; i++)
            complete(launched[i]);
        calling += between - before;
        completing += nanoseconds() - between;
    }
    printf("%.1f %.1f\n", calling / BATCH / BATCHES, completing / BATCH / BATCHES);
    return 0;
}
