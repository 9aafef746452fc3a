/* A job with ranks on every node. When a node reports a stall is decided by rollcalld's own code,
 * from polls at the same times as its own, and snapshots are encoded by it too. */
#include "base/clock.h"
#include "fleet.h"
#include "large_job.h"
#include "node/ranks/stall.h"

#define PERIOD (10 * SECOND) /* of the serial phases */
#define SERIAL (6 * SECOND)

/* All of a node's ranks stop and go together, so one stands for them. */
struct rank_node {
    struct rank_progress progress;
    struct stall_limiter limiter;
    struct hub_request answer;
};

static struct {
    int64_t id, started;
    struct large_job state;
    struct rank_node *nodes;
    struct event *timer;
    int64_t serial_since; /* 0 while it has no serial phases */
    enum job_shape hang;  /* JOB_SERIAL for none */
    int64_t hung_at;
} job;

static void report(size_t index, char *shown)
{
    struct node_event event = fleet.healthy;
    struct step_report *report = &event.step;
    auto_free char *nodelist = text_format("f[1-%zu]", fleet.count);
    auto_free struct task *tasks = xcalloc((size_t)job.state.per_node, sizeof *tasks);
    auto_names struct names cpus = {0};
    event.stream = NULL;
    report->step.job = job.id;
    report->step.started = job.started;
    report->step.nodelist = nodelist;
    report->step.node_index = (int64_t)index;
    report->step.node_count = (int64_t)fleet.count;
    report->step.local_tasks = job.state.per_node;
    report->step.task_count = job.state.per_node * report->step.node_count;
    report->ended = 0;
    report->holding = 0;
    report->findings = (struct findings){0};
    report->shown = (struct names){&shown, shown != NULL};
    report->tasks = (struct tasks){tasks, (size_t)job.state.per_node};
    for (int i = 0; i < job.state.per_node; i++) {
        names_printf(&cpus, "%d,%d", i, i + job.state.per_node);
        tasks[i] = (struct task){(int64_t)index * job.state.per_node + i, .cpus = cpus.at[i]};
    }
    link_queue(&fleet.members[index], &event, 0);
    free(event.stream);
}

static void poll_node(size_t index, bool waiting, int64_t now)
{
    struct rank_node *node = &job.nodes[index];
    struct rank_progress before = node->progress;
    struct stall_timeouts timeouts = {fleet.config.stall_after, 0,
                                      stall_usual_wait(&node->limiter, now)};
    stall_take_counters(&node->progress, job.state.iteration, 0, waiting, now);
    stall_limiter_take_poll(&node->limiter, &before, &node->progress, timeouts, now);
    stall_limiter_add(&node->limiter, stall_should_report(&node->progress, timeouts, now));
    node->limiter.some_move = stall_is_moving(&node->progress, now);
    enum stall_report due = stall_limiter_allows(&node->limiter, now);
    if (!due)
        return;
    struct node_event event = {EVENT_STALL, .job = job.id, .routine = due == STALL_ROUTINE};
    link_queue(&fleet.members[index], &event, 0);
    free(event.stream);
    fleet.stalls++;
}

/* A hang begins just after a poll, which is the worst moment. */
static void on_poll(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    int64_t now = clock_steady();
    int64_t phase = job.serial_since ? (now - job.serial_since) % PERIOD : PERIOD;
    bool waiting = job.hung_at || phase < SERIAL + POLL_INTERVAL;
    job.state.iteration += !waiting;
    for (size_t i = 0; i < fleet.count; i++)
        poll_node(i, waiting, now);
    if (job.hang && !waiting) {
        job.hung_at = now;
        job.state.shape = job.hang;
    }
    timer_within(job.timer, POLL_INTERVAL - (clock_wall() + 100) % POLL_INTERVAL + 100);
}

static void on_answer_sent(struct hub_request *request, int error)
{
    (void)request;
    fleet.failures += error != 0;
}

static void answer_snapshot(size_t index, const struct node_command *command)
{
    struct rank_node *node = &job.nodes[index];
    struct large_job state = job.state;
    CLEANUP(world_free) struct world world = {0};
    state.still = (uint32_t)(clock_steady() - node->progress.moved_at);
    large_job_share(&state, (int32_t)index, &world);
    auto_free char *ranks =
        command->digest_only ? NULL : world_encode(&world, (size_t)command->room);
    struct world_share share = {world.kind == PAGE_NCCL ? "nccl-0" : "0",
                                job.id,
                                fleet.healthy.step.step.id,
                                world.size,
                                ranks,
                                .kind = world.kind,
                                .bytes = world_bytes(&world)};
    struct node_answer answer = {fleet.members[index].name, command->request,
                                 .format = WORLD_FORMAT, .worlds = {&share, ranks != NULL},
                                 .digest = (int64_t)(world_digest(&world, 0) & MAX_NUMBER) | 1};
    auto_free char *body = codec_print(&node_answer_schema, &answer);
    fleet.snapshots += !command->digest_only;
    fleet.snapshot_bytes += ranks ? (int64_t)strlen(ranks) : 0;
    if (!node->answer.busy)
        hub_request_post(&node->answer, LINK_ANSWER, body, HUB_DEADLINE);
}

void ranks_handle_command(struct member *member, const struct node_command *command)
{
    size_t index = (size_t)(member - fleet.members);
    if (command->type == COMMAND_SNAPSHOT && command->steps.count &&
        command->steps.at[0].job == job.id)
        answer_snapshot(index, command);
    if (command->type != COMMAND_SAY || command->step.job != job.id || !command->message.id)
        return;
    const struct finding *proof = findings_find(&command->message.findings, CODE_HANG_DEADLOCK);
    auto_free char *odd = text_format("rank %d ", large_job_odd_rank(&job.state));
    if (proof && job.hung_at && strstr(proof->summary, odd))
        fleet.shown_after = fleet.shown_after ? fleet.shown_after : clock_steady() - job.hung_at;
    else
        fleet.wrong_messages++;
    report(index, command->message.id);
}

static void start(int64_t id, enum page_kind kind, int32_t per_node)
{
    if (!job.nodes) {
        job.nodes = xcalloc(fleet.count, sizeof *job.nodes);
        job.timer = xalloc(evtimer_new(fleet.base, on_poll, NULL));
        for (size_t i = 0; i < fleet.count; i++)
            job.nodes[i].answer = (struct hub_request){&fleet.members[i].client, on_answer_sent};
    }
    job = (__typeof__(job)){id,
                            clock_wall(),
                            {kind, JOB_SERIAL, (int32_t)fleet.count, per_node, 100000},
                            job.nodes,
                            job.timer};
    fleet.shown_after = 0;
    for (size_t i = 0; i < fleet.count; i++) {
        job.nodes[i].progress = (struct rank_progress){.tracked = true, .moved_at = clock_steady()};
        job.nodes[i].limiter = (struct stall_limiter){
            .mutes_routine = !stall_is_sentinel((int64_t)i, (int64_t)fleet.count)};
        report(i, NULL);
    }
    timer_within(job.timer, 0);
}

void ranks_take_line(const char *line)
{
    const char *mpi = text_after(line, "mpi "), *nccl = text_after(line, "nccl ");
    if (mpi || nccl) {
        char *rest;
        int64_t id = strtol(mpi ? mpi : nccl, &rest, 10);
        start(id, mpi ? PAGE_MPI : PAGE_NCCL, (int32_t)strtol(rest, NULL, 10));
    } else if (text_after(line, "serial")) {
        job.serial_since = clock_steady();
    } else if (text_after(line, "hang ")) {
        job.hang = text_after(line, "hang halo") ? JOB_HALO : JOB_SKIPPED;
    }
}
