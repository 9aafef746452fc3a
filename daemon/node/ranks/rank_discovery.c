#include "node/ranks/rank_discovery.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "lib/worker.h"
#include "node/context/context.h"
#include "node/placement/placement.h"
#include "node/ranks/framework_entries.h"
#include "node/ranks/rank_poll.h"
#include "node/ranks/rendezvous_watch.h"

#define MAX_CHECK_INTERVAL (8 * SECOND)
#define MAX_SEARCH_INTERVAL (5 * MINUTE)
#define SEARCH_TIMEOUT (10 * SECOND)
#define COMMAND_TIMEOUT (SECOND / 2)
#define SLACK (SECOND / 10)
#define MAX_WAITING 16
#define MAX_CHECKED 1024 /* processes of one step */
#define MAX_DEPTH 16

struct step_discovery {
    int64_t changed_at; /* the launch, or when ranks last came or went */
    int64_t check_at;
    size_t live_ranks;
    uint64_t unknown; /* a hash of the processes that may be new ranks, or 0 */
    /* An unchanged process can become a rank, by exec or by connecting, so searches repeat. */
    int64_t search_at, search_interval;
    bool wanted, searching;
};

/* A command that waits for a search. */
struct waiting {
    struct node_command command;
    void (*handle)(const struct node_command *command);
};

static struct discovery {
    struct event *timer, *command_timer;
    struct worker *worker;
    struct {
        struct waiting *at;
        size_t count;
    } waiting;
} discovery;

/* One step's walk through its processes. */
struct walk {
    int proc, budget;
    struct ranges closed; /* the pids of ranks whose descendants are all workers */
    struct ranges known;  /* the pids of other ranks, and of launchers */
    uint64_t unknown;
};

/* A process that has not called exec has no variables of its own. */
static void walk_process(struct walk *walk, int pid, int depth)
{
    auto_buf struct buf text = {0};
    struct proc_stat stat;
    char path[48];
    if (depth > MAX_DEPTH || --walk->budget < 0 || ranges_has(&walk->closed, (uint32_t)pid))
        return;
    if (!ranges_has(&walk->known, (uint32_t)pid) && process_is_python(walk->proc, pid) &&
        proc_stat_read(&stat, walk->proc, "%d/stat", pid) && !(stat.flags & PF_FORKNOEXEC))
        walk->unknown = text_hash(walk->unknown, &pid, sizeof pid) | 1;
    snprintf(path, sizeof path, "%d/task/%d/children", pid, pid);
    if (file_read(walk->proc, path, MAX_KERNEL_FILE_BYTES, &text) < 0)
        return;
    char *children = (char *)buf_text(&text);
    for (long child; walk->budget > 0 && (child = strtol(children, &children, 10)) > 0;)
        walk_process(walk, (int)child, depth + 1);
}

/* It may be a wrapper that has yet to start Python, or a launcher whose RANK is its node's. */
static bool may_start_ranks(int proc, const struct rank *rank)
{
    return rank->framework &&
           (rank->env.source == RANK_BY_VARIABLES || !process_is_python(proc, rank->pid));
}

/* Decides whether the step needs a search. `at_once` disregards the backoff. */
static void check(struct live_step *step, bool at_once, int64_t now)
{
    struct step_discovery *state = step->discovery;
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct walk walk = {proc, MAX_CHECKED};
    size_t live = 0;
    ranks_each (rank) {
        if (rank->step != step || rank->progress.exited_at)
            continue;
        live += rank->framework;
        if (rank->framework || rank_has_mpi_page(rank))
            ranges_add(may_start_ranks(proc, rank) ? &walk.known : &walk.closed,
                       (uint32_t)rank->pid, (uint32_t)rank->pid);
        if (rank->framework && live >= (size_t)max64(rank->env.local_size, 1))
            ranges_add(&walk.known, (uint32_t)rank->parent, (uint32_t)rank->parent);
    }
    array_each (task, &step->report.tasks)
        if (!task->ended && task->pid > 0)
            walk_process(&walk, (int)task->pid, 0);
    ranges_free(&walk.closed);
    ranges_free(&walk.known);

    if (live != state->live_ranks)
        state->changed_at = now;
    state->live_ranks = live;
    if (walk.unknown != state->unknown)
        state->search_at = state->search_interval = 0;
    if (walk.unknown && walk.unknown != state->unknown)
        rendezvous_watch_step(step);
    state->unknown = walk.unknown;
    state->wanted |= walk.unknown && (at_once || now + SLACK >= state->search_at);
    /* Checks fall on whole seconds, as polls do, so that a parallel job is disturbed once. */
    int64_t interval =
        min64(max64((now - state->changed_at) / 16 / SECOND, 1) * SECOND, MAX_CHECK_INTERVAL);
    state->check_at = now + interval - (clock_wall() + SLACK) % SECOND + SLACK;
}

static void search_steps(void *context)
{
    (void)context;
    auto_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct process_tree tree = {0};
    process_tree_read(&tree);
    steps_each (step)
        if (step->discovery && step->discovery->searching)
            framework_entries_print(proc, &tree, step);
    free(tree.at);
}

static void release_commands(void)
{
    struct waiting *waiting = discovery.waiting.at;
    size_t count = discovery.waiting.count;
    discovery.waiting.at = NULL;
    discovery.waiting.count = 0;
    evtimer_del(discovery.command_timer);
    for (size_t i = 0; i < count; i++) {
        waiting[i].handle(&waiting[i].command);
        node_command_free(&waiting[i].command);
    }
    free(waiting);
}

static void start_search(void);

static void on_searched(void *context, const struct work_done *done)
{
    (void)context;
    discovery.worker = NULL;
    if (!work_succeeded(done))
        log_debug("the search for ranks failed: %s", text_or(done->failure, done->errors));
    steps_each (step) {
        if (!step->discovery || !step->discovery->searching)
            continue;
        step->discovery->searching = false;
        if (framework_entries_take(step, &done->output)) {
            placement_expect_ranks(step);
            rank_poll_schedule();
        }
    }
    start_search();
    if (!discovery.worker)
        release_commands();
}

static void start_search(void)
{
    bool any = false;
    steps_each (step) {
        struct step_discovery *state = step->discovery;
        if (discovery.worker || !state || !state->wanted)
            continue;
        any = state->searching = true;
        state->wanted = false;
        state->search_interval =
            min64(max64(2 * state->search_interval, SECOND), MAX_SEARCH_INTERVAL);
        state->search_at = clock_steady() + state->search_interval;
    }
    if (any)
        discovery.worker =
            worker_call(node_service(), search_steps, SEARCH_TIMEOUT, on_searched, NULL);
}

static void check_due_steps(void)
{
    int64_t now = clock_steady();
    steps_each (step) {
        if (!step->discovery)
            continue;
        if (step->discovery->check_at <= now + SLACK)
            check(step, false, now);
        timer_hasten(discovery.timer, step->discovery->check_at - now);
    }
    start_search();
}

void rank_discovery_before(const struct node_command *command,
                           void (*handle)(const struct node_command *command))
{
    bool waits = false;
    array_each (address, &command->steps) {
        steps_each (step) {
            const struct step *own = &step->report.step;
            if (!step->discovery || step_job(own) != address->job ||
                own->restart != address->restart)
                continue;
            check(step, true, clock_steady());
            waits |= step->discovery->wanted;
        }
    }
    start_search();
    if (!waits || discovery.waiting.count >= MAX_WAITING) {
        handle(command);
        return;
    }
    struct waiting *added = array_push(&discovery.waiting);
    added->handle = handle;
    codec_copy(&node_command_schema, &added->command, command);
    timer_hasten(discovery.command_timer, COMMAND_TIMEOUT);
}

void rank_discovery_add_step(struct live_step *step)
{
    if (step->discovery || !step->report.tasks.count)
        return;
    int64_t now = clock_steady();
    step->discovery = xcalloc(1, sizeof *step->discovery);
    *step->discovery = (struct step_discovery){.changed_at = now, .check_at = now + SECOND};
    timer_hasten(discovery.timer, SECOND);
}

void rank_discovery_close_step(struct live_step *step)
{
    rendezvous_watch_close_step(step);
    free(step->discovery);
    step->discovery = NULL;
}

void rank_discovery_open(void)
{
    discovery = (struct discovery){.timer = node_timer(check_due_steps),
                                   .command_timer = node_timer(release_commands)};
    rendezvous_watch_open();
}

void rank_discovery_close(void)
{
    worker_cancel(discovery.worker);
    array_each (waiting, &discovery.waiting)
        node_command_free(&waiting->command);
    free(discovery.waiting.at);
    rendezvous_watch_close();
    event_free(discovery.timer);
    event_free(discovery.command_timer);
}
