#include "node/ranks/snapshot.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "lib/worker.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/hub_client/uplink.h"
#include "node/ranks/rank_poll.h"
#include "node/ranks/transport.h"
#include "proto/observation.h"

#define FILE_TIMEOUT (1 * SECOND)
#define MAX_WORKERS 4
#define MAX_WORLDS 256
#define TRAFFIC_RATE 50 /* bytes a millisecond; Slurm and Rollcall themselves make less */

/* What all the worlds of one snapshot share. */
struct snapshot {
    struct {
        const struct rank **at; /* an item becomes NULL when its world is added */
        size_t count;
    } ranks;
    size_t room;   /* bytes left for encoded ranks */
    uint8_t flags; /* of every rank */
    bool sockets_read;
    struct socket_table sockets;
    struct observations observations;
};

/* An answer that waits for a worker. */
struct pending_answer {
    int64_t request;
    json_object *answer;
};

static int worker_count;

static bool is_requested(const struct rank *rank, json_object *command)
{
    json_object *steps = json_list(command, "steps");
    json_each (step, steps)
        if (json_number(step, "job", 0) == rank->job &&
            json_number(step, "restart", 0) == rank->restart)
            return rank->kind || !rank->progress.exited_at;
    return false;
}

static bool in_same_world(const struct rank *a, const struct rank *b)
{
    return a->job == b->job && a->restart == b->restart && a->step_id == b->step_id &&
           a->kind == b->kind && text_equal(a->world, b->world);
}

/* Describes a stalled rank that is outside tracked calls. The hang analysis covers the others. */
static void observe(struct snapshot *snapshot, const struct rank *rank,
                    const struct rank_state *seen)
{
    if (seen->state == PROCESS_GONE || rank_is_moving(seen) ||
        seen->flags & (RANK_INSIDE | RANK_POLLING))
        return;
    struct range own = {(uint32_t)seen->rank, (uint32_t)seen->rank};
    struct observation observation = {.job = rank->job,
                                      .step = rank->step_id,
                                      .state = seen->state,
                                      .does_io = seen->flags & RANK_IO,
                                      .duration = seen->state_for,
                                      .ranks = {&own, !(seen->flags & RANK_NAMELESS)}};
    if (seen->state == PROCESS_SLEEP)
        text_set(observation.waits_in,
                 usage_waits_in(rank->progress.activity.usage.innermost).text);
    observations_add(&snapshot->observations, &observation);
}

/* `pids` has the process of each of the world's ranks. */
static void add_transports(struct snapshot *snapshot, struct world *world, const int *pids)
{
    array_each (seen, &world->ranks) {
        if (!rank_is_waiting(seen))
            continue;
        if (!snapshot->sockets_read)
            socket_table_read(&snapshot->sockets, "/proc");
        snapshot->sockets_read = true;
        transport_apply(world, seen,
                        transport_read("/proc", pids[seen - world->ranks.at], &snapshot->sockets));
    }
}

/* Writes the world of `first` to `object`. Returns whether one of its ranks is blocked. */
static bool add_world(struct snapshot *snapshot, const struct rank *first, json_object *object)
{
    CLEANUP(world_free) struct world world = {0};
    auto_free int *pids = xcalloc(snapshot->ranks.count, sizeof *pids);
    int64_t now = clock_steady(), blocked = 0;
    array_each (item, &snapshot->ranks) {
        const struct rank *rank = *item;
        if (!rank || !in_same_world(rank, first))
            continue;
        *item = NULL;
        size_t index = world.ranks.count;
        rank_append(rank, now, snapshot->flags, &world);
        if (world.ranks.count > index) {
            pids[index] = rank->pid;
            observe(snapshot, rank, &world.ranks.at[index]);
        }
        if (rank->progress.activity.state == PROCESS_BLOCKED && !rank->progress.exited_at)
            blocked = rank->progress.activity.usage.blocked;
    }
    add_transports(snapshot, &world, pids);
    auto_free char *ranks = world_encode(&world, snapshot->room);
    snapshot->room -= (size_t)min64((int64_t)snapshot->room, (int64_t)strlen(text_or(ranks, "")));
    json_set_text(object, "name", first->world);
    json_set_number(object, "job", first->job);
    json_set_number(object, "step", first->step_id);
    json_set_number(object, "size", world.size);
    json_set_text(object, "ranks", ranks);
    json_set_number(object, "blocked_thread", blocked);
    return blocked;
}

/* Runs in a worker, since finding the file that a rank is blocked on can block too. */
static void add_blocking_files(void *context)
{
    const struct pending_answer *pending = context;
    json_object *worlds = json_list(pending->answer, "worlds");
    json_each (world, worlds) {
        char clean[700];
        int thread = (int)json_number(world, "blocked_thread", 0);
        auto_free char *file = thread ? usage_blocked_on(thread) : NULL;
        text_set(clean, file);
        json_set_text(world, "blocked_on", text_or(clean, NULL));
    }
    fputs(json_write(pending->answer), stdout);
}

static void on_files_added(void *context, const struct work_done *done)
{
    struct pending_answer *pending = context;
    json_object *complete = json_parse(buf_text(&done->output), done->output.length);
    uplink_answer(pending->request, complete ? complete : json_object_get(pending->answer));
    worker_count--;
    json_drop(&pending->answer);
    free(pending);
}

/* Whether the node's network has been busy since the previous snapshot. */
static bool has_traffic(int64_t now)
{
    static int64_t last_bytes, last_at;
    static bool busy;
    if (now - last_at < SECOND)
        return busy;
    struct check_pass pass = monitor_new_pass(false);
    check_pass_open(&pass, "/", "/");
    int64_t bytes = usage_traffic(&pass);
    check_pass_close(&pass);
    busy = last_at && bytes - last_bytes > TRAFFIC_RATE * (now - last_at);
    last_bytes = bytes;
    last_at = now;
    return busy;
}

void snapshot_handle_command(json_object *command)
{
    json_object *answer = json_object_new_object(), *worlds = json_set_list(answer, "worlds");
    int64_t now = clock_steady(), request = json_number(command, "request", 0);
    struct snapshot snapshot = {.room = MAX_REQUEST_BYTES / 2,
                                .flags = has_traffic(now) ? RANK_TRAFFIC : 0};
    bool blocked = false;
    json_set_number(answer, "format", WORLD_FORMAT);
    ranks_each (rank) {
        if (is_requested(rank, command))
            rank_poll_refresh(rank, now);
        if (is_requested(rank, command)) /* a task may have turned out to have exited */
            *array_push(&snapshot.ranks) = rank;
    }
    array_each (rank, &snapshot.ranks)
        if (*rank && json_length(worlds) < MAX_WORLDS)
            blocked |= add_world(&snapshot, *rank, json_append_object(worlds));
    observations_write(&snapshot.observations, answer);
    observations_free(&snapshot.observations);
    socket_table_free(&snapshot.sockets);
    free(snapshot.ranks.at);
    if (!blocked || worker_count >= MAX_WORKERS) {
        uplink_answer(request, answer);
        return;
    }
    struct pending_answer *pending = xcalloc(1, sizeof *pending);
    *pending = (struct pending_answer){request, answer};
    worker_count++;
    worker_call(node_service(), add_blocking_files, FILE_TIMEOUT, on_files_added, pending);
}
