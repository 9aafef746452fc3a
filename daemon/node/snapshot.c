/* Shows the hub what this node's ranks of a job are in. Finding the file that a rank is blocked on
 * can block too, so a worker adds that. */
#include <stdio.h>

#include "base/clock.h"
#include "node.h"
#include "node/ranks/transport.h"
#include "proto/observation.h"

#define FILE_DEADLINE (1 * SECOND)
#define MAX_AT_ONCE 4
#define MAX_WORLDS 256
#define TRAFFIC_RATE 50 /* bytes a millisecond; Slurm and Rollcall themselves make less */

struct asking {
    struct daemon *daemon;
    int64_t request;
    json_object *answer;
};

static bool is_asked_for(const struct rank *rank, json_object *order)
{
    json_object *steps = json_list(order, "steps");
    json_each (step, steps)
        if (json_number(step, "job", 0) == rank->job &&
            json_number(step, "restart", 0) == rank->restart)
            return rank->tracked || !rank->gone_at;
    return false;
}

static bool are_together(const struct rank *a, const struct rank *b)
{
    return a->job == b->job && a->restart == b->restart && a->step_id == b->step_id &&
           text_equal(a->world, b->world);
}

/* What all the worlds of one snapshot share. */
struct snapshot {
    size_t room;
    bool sockets_read;
    struct socket_table sockets;
    struct observations observations;
};

/* A rank that makes or waits in MPI calls is the hang analysis's to describe. */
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
        text_set(observation.waits_in, usage_waits_in(rank->activity.usage.innermost).text);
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

/* Returns whether a rank is blocked. */
static bool describe(struct snapshot *snapshot, struct rank *first, json_object *object)
{
    CLEANUP(world_free) struct world world = {0};
    auto_free int *pids = calloc(first->daemon->rank_count, sizeof *pids);
    size_t *room = &snapshot->room;
    int64_t now = clock_steady(), blocked = 0;
    for (struct rank *rank = first; rank; rank = LIST_NEXT(rank, link)) {
        if (rank->shown || !are_together(rank, first))
            continue;
        rank->shown = true;
        size_t index = world.ranks.count;
        if (pids)
            rank_append(rank, now, &world);
        if (world.ranks.count > index) {
            pids[index] = rank->pid;
            observe(snapshot, rank, &world.ranks.at[index]);
        }
        blocked = rank->activity.state == PROCESS_BLOCKED && !rank->gone_at
                      ? rank->activity.usage.blocked
                      : blocked;
    }
    add_transports(snapshot, &world, pids);
    auto_free char *ranks = world_encode(&world, *room);
    *room -= (size_t)min64((int64_t)*room, (int64_t)strlen(text_or(ranks, "")));
    json_set_text(object, "name", first->world);
    json_set_number(object, "job", first->job);
    json_set_number(object, "step", first->step_id);
    json_set_number(object, "size", world.size);
    json_set_text(object, "ranks", ranks);
    json_set_number(object, "blocked_thread", blocked);
    return blocked;
}

static void add_files(void *context)
{
    const struct asking *asking = context;
    json_object *worlds = json_list(asking->answer, "worlds");
    json_each (world, worlds) {
        char clean[700];
        int thread = (int)json_number(world, "blocked_thread", 0);
        auto_free char *file = thread ? usage_blocked_on(thread) : NULL;
        text_set(clean, file);
        json_set_text(world, "blocked_on", text_or(clean, NULL));
    }
    fputs(json_write(asking->answer), stdout);
}

static void on_files(void *context, const struct work_done *done)
{
    struct asking *asking = context;
    json_object *fuller = json_parse(buf_text(&done->output), done->output.length);
    uplink_answer(asking->daemon, asking->request,
                  fuller ? fuller : json_object_get(asking->answer));
    asking->daemon->snapshots--;
    json_drop(&asking->answer);
    free(asking);
}

static void measure_traffic(struct daemon *daemon, int64_t now)
{
    if (now - daemon->traffic_at < SECOND)
        return;
    struct check_pass pass = {.config = &daemon->service.config,
                              .memory = &daemon->monitor.memory,
                              .now = clock_steady()};
    check_pass_open(&pass, "/", "/");
    int64_t bytes = usage_traffic(&pass);
    check_pass_close(&pass);
    daemon->has_traffic =
        daemon->traffic_at && bytes - daemon->traffic > TRAFFIC_RATE * (now - daemon->traffic_at);
    daemon->traffic = bytes;
    daemon->traffic_at = now;
}

void snapshot_answer(struct daemon *daemon, json_object *order)
{
    json_object *answer = json_object_new_object(), *worlds = json_set_list(answer, "worlds");
    int64_t now = clock_steady(), request = json_number(order, "request", 0);
    struct snapshot snapshot = {.room = MAX_REQUEST_BYTES / 2};
    bool blocked = false;
    struct rank *rank;
    json_set_number(answer, "format", WORLD_FORMAT);
    measure_traffic(daemon, now);
    LIST_FOREACH (rank, &daemon->ranks, link) {
        if (is_asked_for(rank, order))
            pulse_take(rank, now, true);
        rank->shown = !is_asked_for(rank, order);
    }
    LIST_FOREACH (rank, &daemon->ranks, link)
        if (!rank->shown && json_length(worlds) < MAX_WORLDS)
            blocked |= describe(&snapshot, rank, json_append_object(worlds));
    observations_write(&snapshot.observations, answer);
    observations_free(&snapshot.observations);
    socket_table_free(&snapshot.sockets);
    struct asking *asking =
        blocked && daemon->snapshots < MAX_AT_ONCE ? malloc(sizeof *asking) : NULL;
    if (!asking) {
        uplink_answer(daemon, request, answer);
        return;
    }
    *asking = (struct asking){daemon, request, answer};
    daemon->snapshots++;
    if (!worker_call(&daemon->service, add_files, FILE_DEADLINE, on_files, asking))
        on_files(asking, &(struct work_done){0});
}
