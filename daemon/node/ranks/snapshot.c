#include "node/ranks/snapshot.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "lib/worker.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/hub_client/uplink.h"
#include "node/ranks/page_finder.h"
#include "node/ranks/python_poll.h"
#include "node/ranks/rank_poll.h"
#include "node/ranks/transport.h"
#include "node/ranks/wait_sampler.h"
#include "proto/observation.h"

#define FILE_TIMEOUT (1 * SECOND)
#define MAX_WORKERS 4
#define TRAFFIC_RATE 50 /* bytes a millisecond; Slurm and Rollcall themselves make less */

/* What all the worlds of one snapshot share. */
struct snapshot {
    struct {
        const struct rank **at; /* an item becomes NULL when its world is added */
        size_t count;
    } ranks;
    size_t room; /* bytes left for encoded ranks */
    uint64_t digest;
    size_t python_count;
    uint8_t flags; /* of every rank */
    bool digest_only, sockets_read;
    struct socket_table sockets;
    struct observations observations;
};

static int worker_count;

static bool is_requested(const struct rank *rank, const struct node_command *command)
{
    array_each (step, &command->steps)
        if (step->job == rank->job && step->restart == rank->restart)
            return rank->kind || rank->framework || !rank->progress.exited_at;
    return false;
}

static bool in_same_world(const struct rank *a, const struct rank *b)
{
    return a->job == b->job && a->restart == b->restart && a->step_id == b->step_id &&
           a->kind == b->kind && text_equal(a->world, b->world);
}

static bool moves_in_nccl(const struct rank *rank)
{
    int64_t now = clock_steady();
    ranks_each (other)
        if (other->step == rank->step && other->number == rank->number &&
            rank_has_nccl_page(other) && stall_is_moving(&other->progress, now))
            return true;
    return false;
}

/* Describes a stalled rank that is outside tracked calls. The hang analysis covers the others. */
static void observe(struct snapshot *snapshot, const struct rank *rank,
                    const struct rank_state *seen)
{
    if (seen->state == PROCESS_GONE || rank_is_moving(seen) ||
        seen->flags & (RANK_INSIDE | RANK_POLLING) || rank_has_nccl_page(rank) ||
        moves_in_nccl(rank))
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

static bool has_running_send(const struct world *world, const struct rank_state *rank)
{
    for (size_t i = rank->first_queue; i < rank->first_queue + rank->queues; i++) {
        const struct call_queue *queue = &world->queues.at[i];
        for (size_t call = queue->first_call; call < queue->first_call + queue->calls; call++)
            if (world->calls.at[call].call == NCCL_SEND &&
                world->calls.at[call].state == NCCL_STATE_RUNNING)
                return true;
    }
    return false;
}

/* `pids` has the process of each of the world's ranks. */
static void add_transports(struct snapshot *snapshot, struct world *world, const int *pids)
{
    array_each (seen, &world->ranks) {
        if (!rank_is_waiting(seen) && !has_running_send(world, seen))
            continue;
        if (!snapshot->sockets_read)
            socket_table_read(&snapshot->sockets, "/proc");
        snapshot->sockets_read = true;
        transport_apply(world, seen,
                        transport_read("/proc", pids[seen - world->ranks.at], &snapshot->sockets));
    }
}

/* Writes the world of `first` to `share`. Returns whether a rank may be blocked on a file. */
static bool add_world(struct snapshot *snapshot, const struct rank *first,
                      struct world_share *share)
{
    CLEANUP(world_free) struct world world = {0};
    auto_free int *pids = xcalloc(snapshot->ranks.count, sizeof *pids);
    int64_t now = clock_steady(), blocked = 0;
    struct python_ranks python = {0};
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
            if (snapshot->python_count + python.count < MAX_PYTHON_RANKS)
                python_poll_append(rank, &python);
        }
        if (rank->progress.activity.state == PROCESS_BLOCKED && !rank->progress.exited_at)
            blocked = rank->progress.activity.usage.blocked;
    }
    add_transports(snapshot, &world, pids);
    snapshot->digest = world_digest(&world, snapshot->digest);
    if (snapshot->digest_only) {
        *share = (struct world_share){.python = python};
        return false;
    }
    char *ranks = world_encode(&world, snapshot->room);
    snapshot->room -= (size_t)min64((int64_t)snapshot->room, (int64_t)strlen(ranks));
    *share = (struct world_share){
        xstrdup(first->world), first->job, first->step_id, world.size, ranks, blocked};
    share->kind = world.kind;
    share->python = python;
    share->bytes = min64(world_bytes(&world), INT32_MAX);
    snapshot->python_count += python.count;
    array_each (rank, &python)
        blocked |= rank->sleeper;
    return blocked;
}

/* Sockets, pipes and the kernel's other waits are left out. */
static void add_sleepers_file(struct python_rank *rank)
{
    char clean[700];
    auto_free char *file = rank->sleeper ? usage_blocked_on(rank->sleeper) : NULL;
    text_set(clean, file);
    text_replace(&rank->blocked_on, *clean == '/' ? clean : NULL);
}

/* Runs in a worker, since finding the file that a rank is blocked on can block too. */
static void add_blocking_files(void *context)
{
    struct node_answer *answer = context;
    array_each (share, &answer->worlds) {
        char clean[700];
        auto_free char *file =
            share->blocked_thread ? usage_blocked_on((int)share->blocked_thread) : NULL;
        text_set(clean, file);
        text_replace(&share->blocked_on, text_or(clean, NULL));
        array_each (rank, &share->python)
            add_sleepers_file(rank);
    }
    auto_free char *text = codec_print(&node_answer_schema, answer);
    fputs(text, stdout);
}

static void on_files_added(void *context, const struct work_done *done)
{
    struct node_answer *answer = context;
    CLEANUP(node_answer_free) struct node_answer complete = {0};
    bool finished = codec_parse(&node_answer_schema, &complete, &done->output, NULL) == 0;
    uplink_answer(answer->request, finished ? &complete : answer);
    worker_count--;
    node_answer_free(answer);
    free(answer);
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

/* A busy daemon can miss a page's announcement, and one missing rank prevents a proof. */
static void search_for_pages(const struct node_command *command, int64_t now)
{
    array_each (address, &command->steps) {
        steps_each (step) {
            const struct step *own = &step->report.step;
            if (!node_config()->tracker || own->hang_off || step_job(own) != address->job ||
                !stall_limiter_allows_search(step->stalls, now))
                continue;
            pages_search(step);
            rank_poll_schedule();
        }
    }
}

void snapshot_handle_command(const struct node_command *command)
{
    struct node_answer answer = {.request = command->request, .format = WORLD_FORMAT};
    int64_t now = clock_steady();
    int64_t room = min64(command->room ? command->room : INT64_MAX, MAX_REQUEST_BYTES / 2);
    struct snapshot snapshot = {.room = (size_t)room,
                                .digest_only = command->digest_only,
                                .flags = has_traffic(now) ? RANK_TRAFFIC : 0};
    bool blocked = false;
    search_for_pages(command, now);
    if (!command->without_timing)
        wait_sampler_report(command);
    ranks_each (rank) {
        if (is_requested(rank, command))
            rank_poll(rank, true, now);
        if (is_requested(rank, command)) /* a task may have turned out to have exited */
            *array_push(&snapshot.ranks) = rank;
    }
    array_each (rank, &snapshot.ranks)
        if (*rank && answer.worlds.count < MAX_WORLDS)
            blocked |= add_world(&snapshot, *rank, array_push(&answer.worlds));
    answer.observations = snapshot.observations;
    if (command->digest_only)
        node_answer_free(&answer);
    answer.digest = (int64_t)(snapshot.digest & MAX_NUMBER) | 1;
    socket_table_free(&snapshot.sockets);
    free(snapshot.ranks.at);
    if (!blocked || worker_count >= MAX_WORKERS) {
        uplink_answer(command->request, &answer);
        node_answer_free(&answer);
        return;
    }
    struct node_answer *pending = xcalloc(1, sizeof *pending);
    *pending = answer;
    worker_count++;
    worker_call(node_service(), add_blocking_files, FILE_TIMEOUT, on_files_added, pending);
}
