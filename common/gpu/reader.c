#include "gpu/reader.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "gpu/bus.h"
#include "gpu/helper.h"
#include "gpu/overdue.h"

/* Between two readings, closed GPUs stay closed for this many times as long as a reading took. */
#define CLOSED_RATIO 4
#define MAX_CLOSED MINUTE
/* With a fault and no job, they stay closed for this many intervals. */
#define FAULT_INTERVALS 8
#define ONE_SHOT_TIMEOUTS 4

struct gpu_reader {
    char *socket;
    bool one_shot;
    struct gpu_bus bus;
    struct gpu_helper *helper;
    struct call_watch watch;
    struct gpu_call call; /* at the last poll */
    bool waiting, kept_open;
    bool job_running; /* at any time since the reading was asked for */
    int64_t asked_at, answered_at;
    struct gpu_facts facts, incoming;
};

struct gpu_reader *gpu_reader_new(const char *socket)
{
    struct gpu_reader *reader = xcalloc(1, sizeof *reader);
    reader->socket = xstrdup(socket);
    return reader;
}

static struct gpu_helper *open_helper(const struct gpu_reader *reader)
{
    auto_free char *path = gpu_helper_path(reader->socket, geteuid());
    return gpu_helper_open(path, reader->one_shot);
}

/* Makes `incoming` the latest facts. */
static void publish(struct gpu_reader *reader)
{
    gpu_bus_complete(&reader->bus, &reader->facts, &reader->incoming);
    gpu_facts_copy(&reader->facts, &reader->incoming);
}

static bool is_due(const struct gpu_reader *reader, const struct gpu_demand *demand, int64_t now)
{
    bool working = reader->facts.driver == GPU_DRIVER_OK;
    if (demand->urgent || reader->kept_open || !reader->answered_at ||
        (working && demand->job_running && !demand->faulty))
        return true;
    int64_t closed = CLOSED_RATIO * (reader->answered_at - reader->asked_at);
    if (!working || (demand->faulty && !demand->job_running))
        closed = max64(closed, FAULT_INTERVALS * demand->interval);
    return now - reader->answered_at >= min64(closed, MAX_CLOSED);
}

bool gpu_reader_request(struct gpu_reader *reader, const struct gpu_demand *demand, int64_t now)
{
    reader->job_running = demand->job_running || (reader->waiting && reader->job_running);
    if (reader->waiting)
        return false;
    bool due = is_due(reader, demand, now);
    /* Without the driver, nothing else shows that a GPU has been given to another. */
    bool rescan = due && gpu_bus_count(&reader->bus) && reader->facts.driver != GPU_DRIVER_OK;
    due |= gpu_bus_refresh(&reader->bus, demand->root, rescan);
    if (!gpu_bus_count(&reader->bus)) {
        gpu_helper_close(reader->helper);
        reader->helper = NULL;
        gpu_facts_clear(&reader->incoming);
        publish(reader);
        return false;
    }
    if (reader->facts.driver == GPU_DRIVER_UNUSED) {
        reader->facts.driver = GPU_DRIVER_STARTING;
        gpu_bus_describe(&reader->bus, &reader->facts);
    }
    if (!due || (!reader->helper && !(reader->helper = open_helper(reader))))
        return false;
    enum gpu_release release = demand->faulty        ? GPU_EXIT
                               : demand->job_running ? GPU_KEEP_OPEN
                                                     : GPU_DETACH;
    gpu_helper_request(reader->helper, (struct gpu_request){release, reader->bus.module_loaded});
    reader->kept_open = release == GPU_KEEP_OPEN;
    reader->asked_at = now;
    reader->waiting = true;
    return true;
}

bool gpu_reader_poll(struct gpu_reader *reader, int64_t timeout, int64_t now)
{
    struct gpu_facts *facts = &reader->facts;
    if (!reader->waiting)
        return false;
    if (gpu_helper_poll(reader->helper, &reader->incoming, &reader->call)) {
        reader->waiting = false;
        reader->kept_open &= reader->incoming.driver == GPU_DRIVER_OK;
        reader->answered_at = now;
        /* The time that a driver hung says nothing of how long the next reading will take. */
        if (facts->driver == GPU_DRIVER_UNRESPONSIVE)
            reader->asked_at = now;
        publish(reader);
        return true;
    }
    if (facts->driver == GPU_DRIVER_UNRESPONSIVE || !reader->call.since)
        return false;
    auto_close int live = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!gpu_call_is_overdue(&reader->watch, &reader->call, facts, reader->job_running, live,
                             timeout, now))
        return false;
    facts->driver = GPU_DRIVER_UNRESPONSIVE;
    facts->overdue = reader->call;
    return true;
}

bool gpu_reader_is_waiting(const struct gpu_reader *reader)
{
    return reader->waiting;
}

const struct gpu_facts *gpu_reader_facts(const struct gpu_reader *reader)
{
    return &reader->facts;
}

void gpu_reader_read_once(struct gpu_reader *reader, int root, bool job_running, int64_t timeout)
{
    int64_t began = clock_steady(), now = began;
    reader->one_shot = true;
    if (!gpu_reader_request(reader, &(struct gpu_demand){.root = root}, now))
        return;
    reader->job_running = job_running;
    for (int64_t pause = 1; !gpu_reader_poll(reader, timeout, now); pause = min64(2 * pause, 50)) {
        /* An earlier run may have done the waiting for this call. */
        if (reader->call.since)
            began = min64(began, reader->call.since);
        if (now - began >= ONE_SHOT_TIMEOUTS * timeout)
            return;
        usleep((useconds_t)pause * 1000);
        now = clock_steady();
    }
}

void gpu_reader_free(struct gpu_reader *reader)
{
    if (!reader)
        return;
    gpu_helper_close(reader->helper);
    free(reader->socket);
    free(reader);
}
