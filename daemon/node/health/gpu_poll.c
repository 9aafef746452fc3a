#include "node/health/gpu_poll.h"

#include "base/clock.h"
#include "node/context/context.h"

/* The wait between two looks for the answer doubles from the first to the last. */
#define FIRST_PAUSE 10
#define LAST_PAUSE 250

static struct gpu_poll {
    struct gpu_reader *reader;
    void (*on_change)(void);
    struct event *timer;
    int64_t pause;
} polling;

static void poll_reader(void)
{
    bool changed = gpu_reader_poll(polling.reader, node_config()->probe_timeout, clock_steady());
    if (gpu_reader_is_waiting(polling.reader))
        timer_set(polling.timer, polling.pause);
    polling.pause = min64(2 * polling.pause, LAST_PAUSE);
    if (changed)
        polling.on_change();
}

const struct gpu_facts *gpu_poll_open(void (*on_change)(void))
{
    polling = (struct gpu_poll){.reader = gpu_reader_new(node_config()->socket),
                                .on_change = on_change,
                                .timer = node_timer(poll_reader)};
    return gpu_reader_facts(polling.reader);
}

bool gpu_poll_request(struct gpu_demand demand)
{
    auto_close int root = node_open_root();
    demand.root = root;
    demand.interval = node_config()->check_interval;
    if (!gpu_reader_request(polling.reader, &demand, clock_steady()))
        return false;
    polling.pause = FIRST_PAUSE;
    timer_set(polling.timer, polling.pause);
    return true;
}

void gpu_poll_close(void)
{
    gpu_reader_free(polling.reader);
    event_free(polling.timer);
}
