/* fleet SAMPLES COUNT: the nodes f1 to fCOUNT. SAMPLES is a JSON object with a real
 * `health` event, and the last `well` and `failed` reports of two real steps. It takes these lines:
 *
 *   steps RATE  starts that many steps a second from now on
 *   fail JOB    starts a step on every node, which fails on each
 *   mpi JOB N   starts a step with N ranks on every node; also nccl
 *   serial      from now on they wait for one rank for 6 s of every 10
 *   hang SHAPE  they deadlock; SHAPE is skipped or halo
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
    link_queue(member, &fleet.health, 0);
    member->health_number = member->number;
}

void member_handle_command(struct member *member, const struct node_command *command)
{
    if (command->type == COMMAND_HEALTH)
        report_health(member);
    else if (command->type == COMMAND_FLUSH)
        timer_within(member->reports.timer, 0);
    else if (command->type == COMMAND_EXPECT)
        member->real_memory = command->real_memory;
    else
        ranks_handle_command(member, command);
}

/* As rollcalld does it: a step is reported as it starts and as it ends, and healthy ends can wait.
 */
static void report_run(const struct run *run, bool ended)
{
    struct node_event *event = run->fails ? &fleet.failed : &fleet.healthy;
    struct step_report *report = &event->step;
    struct task *task = report->tasks.at;
    report->step.job = run->job;
    report->step.started = run->started;
    report->step.node_count = report->step.task_count = (int64_t)run->count;
    free(report->step.nodelist);
    report->step.nodelist = text_format("f[%zu-%zu]", run->first + 1, run->first + run->count);
    report->ended = task->ended = ended ? clock_wall() : 0;
    report->holding = run->fails && !ended;
    task->status = run->fails && ended ? 127 << 8 : 0;
    for (size_t i = 0; i < run->count; i++) {
        report->step.node_index = task->rank = (int64_t)i;
        struct range rank = {(uint32_t)i, (uint32_t)i};
        array_each (finding, &report->findings)
            finding_set_ranks(finding, &(struct ranges){&rank, run->fails});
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
    struct run *run = xcalloc(1, sizeof *run);
    int64_t length = fails ? HOLD : 2 * SECOND + random() % (8 * SECOND);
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
    } else {
        ranks_take_line(line);
    }
    auto_json json_object *counters = json_object_new_object();
    json_set_number(counters, "answered", fleet.answered);
    json_set_number(counters, "unacknowledged", fleet.unacknowledged);
    json_set_number(counters, "acknowledged", fleet.acknowledged);
    json_set_number(counters, "heartbeats", fleet.heartbeats);
    json_set_number(counters, "failures", fleet.failures);
    json_set_number(counters, "stalls", fleet.stalls);
    json_set_number(counters, "snapshots", fleet.snapshots);
    json_set_number(counters, "snapshot_bytes", fleet.snapshot_bytes);
    json_set_number(counters, "wrong_messages", fleet.wrong_messages);
    json_set_number(counters, "shown_after", fleet.shown_after);
    json_set_number(counters, "steps", started);
    puts(json_write(counters));
    fflush(stdout);
}

static void read_sample(json_object *samples, const char *name, struct node_event *event)
{
    struct codec_error error;
    if (codec_decode(&node_event_schema, event, json_member(samples, name, json_type_object),
                     &error) == 0)
        return;
    fprintf(stderr, "the sample %s: %s\n", name, error.text);
    exit(2);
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
    read_sample(samples, "health", &fleet.health);
    read_sample(samples, "well", &fleet.healthy);
    read_sample(samples, "failed", &fleet.failed);
    fleet.count = (size_t)count;
    fleet.base = xalloc(event_base_new());
    fleet.members = xcalloc(fleet.count, sizeof *fleet.members);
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
