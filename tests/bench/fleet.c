/* fleet SAMPLES COUNT: the nodes f1 to fCOUNT. SAMPLES is a JSON object with a real
 * `health` event, and the last `well` and `failed` parts of two real steps. It takes these lines:
 *
 *   steps RATE  starts that many steps a second from now on
 *   fail JOB    starts a step on every node, which fails on each
 *   count       nothing more
 *
 * and answers each with a line of its counters, in JSON.
 */
#include "fleet.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/io.h"

#define TICK 10
#define LAZY SECOND
#define HOLD 700 /* for which a node with a finding waits for the hub */
#define FAILING_ONE_IN 50
#define LARGEST_STEP 1024

struct fleet fleet;

struct run {
    int64_t job, started;
    size_t first, count;
    bool fails;
};

static int64_t rate, rate_since, started, next_job = 1000000;

static void report_health(struct member *member)
{
    link_queue(member, fleet.health, 0);
    member->health_number = member->number;
}

void member_obey(struct member *member, json_object *order)
{
    const char *type = json_text(order, "type");
    if (text_equal(type, "health"))
        report_health(member);
    else if (text_equal(type, "flush"))
        timer_within(member->reports.timer, 0);
    else if (text_equal(type, "expect"))
        member->real_memory = json_number(order, "real_memory", 0);
}

/* As rollcalld does it: a step is reported as it starts and as it ends, and healthy ends can wait.
 */
static void report_run(const struct run *run, bool ended)
{
    json_object *event = run->fails ? fleet.failed : fleet.well;
    json_object *task = json_object_array_get_idx(json_list(event, "tasks"), 0);
    auto_free char *nodelist = text_format("f[%zu-%zu]", run->first + 1, run->first + run->count);
    int64_t end = ended ? clock_wall() : 0;
    json_set_number(event, "job", run->job);
    json_set_number(event, "started", run->started);
    json_set_number(event, "node_count", (int64_t)run->count);
    json_set_number(event, "task_count", (int64_t)run->count);
    json_set_text(event, "nodelist", nodelist);
    json_set_number(event, "ended", end);
    json_set_number(event, "holding", run->fails && !ended);
    json_set_number(task, "ended", end);
    json_set_number(task, "status", run->fails && ended ? 127 << 8 : 0);
    for (size_t i = 0; i < run->count; i++) {
        json_set_number(event, "node_index", (int64_t)i);
        json_set_number(task, "rank", (int64_t)i);
        auto_free char *rank = run->fails ? text_format("%zu", i) : NULL;
        json_each (finding, json_list(event, "findings"))
            json_set_text(finding, "ranks", rank);
        link_queue(&fleet.members[run->first + i], event,
                   ended && i && (!run->fails || run->count >= LARGE_NODE_COUNT) ? LAZY : 0);
    }
}

static void on_run_end(evutil_socket_t fd, short what, void *run)
{
    (void)fd, (void)what;
    report_run(run, true);
    free(run);
}

static void start_run(int64_t job, size_t count, bool fails)
{
    struct run *run = malloc(sizeof *run);
    int64_t length = fails ? HOLD : 2 * SECOND + random() % (8 * SECOND);
    if (!run)
        abort();
    *run =
        (struct run){job, clock_wall(), (size_t)random() % (fleet.count - count + 1), count, fails};
    event_base_once(fleet.base, -1, EV_TIMEOUT, on_run_end, run,
                    &(struct timeval){length / SECOND, length % SECOND * 1000});
    report_run(run, false);
}

/* Half of the steps have one node, a quarter two, and so on. */
static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    for (; started < rate * (clock_steady() - rate_since) / SECOND; started++, next_job++)
        start_run(next_job,
                  (size_t)min64(min64(next_job & -next_job, LARGEST_STEP), (int64_t)fleet.count),
                  random() % FAILING_ONE_IN == 0);
}

static void on_command(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    char line[64];
    if (!fgets(line, sizeof line, stdin))
        exit(0);
    if (text_after(line, "steps ")) {
        rate = strtol(text_after(line, "steps "), NULL, 10);
        rate_since = clock_steady();
        started = 0;
    } else if (text_after(line, "fail ")) {
        start_run(strtol(text_after(line, "fail "), NULL, 10), fleet.count, true);
    }
    auto_json json_object *counters = json_object_new_object();
    json_set_number(counters, "answered", fleet.answered);
    json_set_number(counters, "unacknowledged", fleet.unacknowledged);
    json_set_number(counters, "acknowledged", fleet.acknowledged);
    json_set_number(counters, "heartbeats", fleet.heartbeats);
    json_set_number(counters, "failures", fleet.failures);
    json_set_number(counters, "steps", started);
    puts(json_write(counters));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    auto_buf struct buf text = {0}, why = {0};
    auto_free char *path = config_path();
    struct rlimit files;
    int64_t count;
    if (argc != 3 || text_parse_number(argv[2], &count) < 0 || !count ||
        file_read(AT_FDCWD, argv[1], MB, &text) < 0 || config_load(&fleet.config, path, &why) < 0) {
        fprintf(stderr, "usage: fleet SAMPLES COUNT\n%s\n", buf_text(&why));
        return 2;
    }
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    signal(SIGPIPE, SIG_IGN);

    auto_json json_object *samples = json_parse(buf_text(&text), text.length);
    fleet.health = json_member(samples, "health", json_type_object);
    fleet.well = json_member(samples, "well", json_type_object);
    fleet.failed = json_member(samples, "failed", json_type_object);
    fleet.count = (size_t)count;
    fleet.base = event_base_new();
    fleet.members = calloc(fleet.count, sizeof *fleet.members);
    if (!fleet.base || !fleet.members || hub_transport_open(&fleet.transport, fleet.base) < 0)
        abort();
    snprintf(fleet.stream, sizeof fleet.stream, "fleet%llx", (long long)clock_wall());
    for (size_t i = 0; i < fleet.count; i++) {
        snprintf(fleet.members[i].name, sizeof fleet.members[i].name, "f%zu", i + 1);
        link_open(&fleet.members[i]);
        report_health(&fleet.members[i]);
    }
    event_add(event_new(fleet.base, STDIN_FILENO, EV_READ | EV_PERSIST, on_command, NULL), NULL);
    event_add(event_new(fleet.base, -1, EV_PERSIST, on_tick, NULL),
              &(struct timeval){0, TICK * 1000L});
    return event_base_dispatch(fleet.base);
}
