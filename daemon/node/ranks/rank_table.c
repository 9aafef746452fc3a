#include "node/ranks/rank_table.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/context/context.h"
#include "node/ranks/nccl_reader.h"
#include "node/ranks/page_reader.h"
#include "node/ranks/wait_sampler.h"
#include "node/steps/launch.h"
#include "node/steps/message_routing.h"
#include "node/steps/rank_exits.h"
#include "procfs/pidfd.h"

#define MAX_KEPT_BYTES (8 * MB) /* of the last states of exited ranks */

struct rank_table rank_table;
static size_t rank_count;

static void close_descriptors(struct rank *rank)
{
    wait_sampler_remove(rank);
    close_pointer(&rank->page);
    if (rank->exit_event) {
        close(event_get_fd(rank->exit_event));
        event_free(rank->exit_event);
    }
    rank->exit_event = NULL;
}

void rank_free(struct rank *rank)
{
    LIST_REMOVE(rank, link);
    rank_count--;
    close_descriptors(rank);
    buf_free(&rank->last_state);
    free(rank);
}

static void evict_oldest_exited(void)
{
    struct rank *oldest = NULL;
    ranks_each (rank)
        oldest = rank->progress.exited_at ? rank : oldest;
    if (oldest)
        rank_free(oldest);
}

/* NULL if the table is full of live ranks. */
static struct rank *rank_new(struct live_step *step, int pid)
{
    const struct step *own = &step->report.step;
    if (rank_count >= MAX_RANKS)
        evict_oldest_exited();
    if (rank_count >= MAX_RANKS)
        return NULL;
    struct rank *rank = xcalloc(1, sizeof *rank);
    *rank = (struct rank){.step = step,
                          .job = step_job(own),
                          .restart = own->restart,
                          .step_id = own->id,
                          .uid = own->uid,
                          .submitted = own->submitted,
                          .pid = pid,
                          .page = -1,
                          .progress = {.moved_at = clock_steady()}};
    text_set(rank->world, step_report_world(&step->report).text);
    LIST_INSERT_HEAD(&rank_table, rank, link);
    rank_count++;
    return rank;
}

struct rank *ranks_add_task(struct live_step *step, const struct task *task)
{
    struct rank *rank = rank_new(step, (int)task->pid);
    if (rank) {
        rank->number = (int)task->rank;
        rank->size = (int)step->report.step.task_count;
    }
    return rank;
}

bool rank_has_mpi_page(const struct rank *rank)
{
    return rank->kind && rank->kind->page_kind == PAGE_MPI && rank->size > 1;
}

bool rank_has_nccl_page(const struct rank *rank)
{
    return rank->kind && rank->kind->page_kind == PAGE_NCCL;
}

bool ranks_need_tasks(const struct live_step *step)
{
    bool needed = !step->report.tracked;
    ranks_each (rank) {
        if (rank->step != step || !rank->kind)
            continue;
        if (!rank_has_nccl_page(rank))
            return false;
        needed = true;
    }
    return needed;
}

bool rank_read_head(struct rank *rank, int64_t now)
{
    struct rank_progress *progress = &rank->progress;
    struct page_head head;
    if (pread(rank->page, &head, sizeof head, 0) != sizeof head || !head_is_valid(&head)) {
        progress->waiting = false;
        return false;
    }
    struct head_totals totals = head_totals(&head);
    /* NCCL's calls return at once, so a rank may be waiting whenever it makes none. */
    bool waiting = rank_has_nccl_page(rank) ? head.size > 1 : totals.call->state == INSIDE;
    stall_take_counters(progress, totals.progress, totals.polls, waiting, now);
    if (progress->in_init) {
        rank->number = head.rank;
        rank->size = head.size;
        progress->in_init = head.phase == PHASE_INIT;
        if (!progress->in_init && rank->step) {
            rank->kind->on_started(rank, &head);
            wait_sampler_add(rank);
        }
    }
    /* An NCCL rank can finish alone, and others may wait for it long after. */
    progress->finished =
        !rank_has_nccl_page(rank) && (head.phase == PHASE_FINALIZE || head.phase == PHASE_DONE);
    return true;
}

void rank_append(const struct rank *rank, int64_t now, uint8_t flags, struct world *world)
{
    static struct page page;
    const struct rank_progress *progress = &rank->progress;
    const struct activity *activity = &progress->activity;
    struct rank_state known = {
        .progress = progress->calls,
        .rank = rank->number,
        .still = (uint32_t)min64(now - progress->moved_at, UINT32_MAX),
        .state_for = activity->sampled_at ? (uint32_t)min64(now - activity->since, UINT32_MAX) : 0,
        .state = progress->exited_at ? PROCESS_GONE : activity->state,
        .flags = flags | (activity->only_polls ? RANK_POLLING : 0) |
                 (activity->reads_or_writes ? RANK_IO : 0)};
    world->size = max64(world->size, rank->size);
    if (rank->kind)
        world->kind = rank->kind->page_kind;
    if (rank->last_state.length) {
        world_unpack(world, rank->last_state.data, rank->last_state.length);
    } else if (rank_has_nccl_page(rank)) {
        nccl_append_rank(world, rank->page, known);
    } else if (pread(rank->page, &page, sizeof page, 0) == sizeof page) {
        if (page.head.threaded && !progress->exited_at &&
            usage_count_threads(rank->pid, page.helpers, PAGE_HELPERS) != 1)
            known.flags |= RANK_INEXACT;
        page_append_rank(world, &page, known);
    } else {
        bool numbered = rank->kind || rank->framework ||
                        (rank->step && step_tasks_are_ranks(rank->step) && !rank->is_launcher);
        known.phase = rank->framework && progress->finished ? PHASE_DONE : known.phase;
        known.flags |= RANK_UNTRACKED | (numbered ? 0 : RANK_NAMELESS);
        /* With no launch timeout, as while pyxis imports an image, this wait is no stall. */
        if (rank->step && !rank->step->report.step.check_in && !progress->exited_at &&
            launch_is_before_exec(rank->pid))
            known.still = known.state_for = 0;
        world_add(world, known);
    }
}

/* A zombie still shows its status, and Linux 6.15 keeps it for whoever holds a pidfd. Otherwise the
 * page distinguishes an exit from a signal, but does not show which signal. */
static int64_t find_exit_status(const struct rank *rank)
{
    struct page_head head = {0};
    int status = process_exit_status(rank->pid, rank->start_time,
                                     rank->exit_event ? event_get_fd(rank->exit_event) : -1);
    if (status >= 0)
        return status;
    if (pread(rank->page, &head, sizeof head, 0) < 0 || rank->progress.finished)
        return 0;
    return head.phase == PHASE_ABORT ? (head.abort_status & 0xff) << 8
           : head.exited             ? 1 << 8
                                     : SIGKILL;
}

static int64_t world_id(const struct rank *rank)
{
    return (int64_t)(text_hash(TEXT_HASH_START, rank->world, strlen(rank->world)) & MAX_NUMBER);
}

/* Reports the failure of a rank that a launcher started. slurmstepd reports its own tasks. */
static void report_failure(const struct rank *rank)
{
    struct step_report *report = &rank->step->report;
    int64_t status = step_tasks_are_ranks(rank->step) ? 0 : find_exit_status(rank);
    int64_t world = world_id(rank);
    if (!status)
        return;
    if (world != report->lost_world) {
        int64_t here = 0;
        ranks_each (other)
            here += other->step == rank->step && other->kind == rank->kind &&
                    text_equal(other->world, rank->world);
        report->lost.count = 0;
        report->lost_world = world;
        report->lost_among = rank->size;
        report->lost_spread = here < rank->size;
    }
    if (report->lost.count < MAX_LOCAL_TASKS)
        *array_push(&report->lost) =
            (struct task){.rank = rank->number, .status = status, .ended = clock_wall()};
    routing_note_mpirun(rank->step, world, true);
    step_changed(rank->step);
}

/* Bounds the memory of exited ranks: beyond MAX_KEPT_BYTES, only how each one ended is kept. */
static void trim_last_states(void)
{
    size_t kept = 0;
    ranks_each (rank) {
        if ((kept += rank->last_state.room) <= MAX_KEPT_BYTES || rank->last_state.length <= KB)
            continue;
        CLEANUP(world_free) struct world last = {.kind = rank->kind->page_kind};
        world_unpack(&last, rank->last_state.data, rank->last_state.length);
        array_each (seen, &last.ranks)
            seen->waits = seen->comms = seen->queues = 0;
        buf_free(&rank->last_state);
        world_pack(&last, false, &rank->last_state);
    }
}

void rank_exited(struct rank *rank, int64_t now)
{
    CLEANUP(world_free) struct world last = {0};
    rank->progress.exited_at = now;
    if (rank->framework) {
        rank->progress.finished = !find_exit_status(rank);
        close_descriptors(rank);
    }
    if (!rank->kind)
        return;
    rank_read_head(rank, now);
    rank->progress.moved_at = now;
    rank->progress.report_at = 0;
    if (rank->step && !rank_has_nccl_page(rank))
        report_failure(rank);
    rank_append(rank, now, 0, &last);
    world_pack(&last, true, &rank->last_state);
    trim_last_states();
    close_descriptors(rank);
}

static void on_exit_event(evutil_socket_t fd, short what, void *rank)
{
    (void)fd, (void)what;
    rank_exited(rank, clock_steady());
}

/* Without a pidfd, polling notices the exit. */
static void watch_exit(struct rank *rank)
{
    int pidfd = process_open(rank->pid, rank->start_time);
    if (pidfd < 0)
        return;
    rank->exit_event = xalloc(event_new(node_service()->base, pidfd, EV_READ, on_exit_event, rank));
    event_add(rank->exit_event, NULL);
}

bool ranks_add_framework_rank(struct live_step *step, const struct framework_rank *found)
{
    struct rank *rank = rank_new(step, found->pid);
    if (!rank)
        return false;
    rank->framework = true;
    rank->start_time = found->start_time;
    rank->parent = found->parent;
    rank->task = found->task;
    rank->env = found->env;
    rank->number = found->env.rank;
    rank->size = found->env.size;
    text_set(rank->world, framework_rank_world(found).text);
    rank_exits_watch(step, found->pid, found->start_time, &found->env);
    watch_exit(rank);
    return true;
}

static bool replaces(const struct rank *rank, const struct rank *old)
{
    if (old->framework)
        return old->pid == rank->pid && rank_has_mpi_page(rank);
    if (!old->kind)
        return old->step == rank->step && !rank_has_nccl_page(rank);
    if (old == rank || old->kind != rank->kind)
        return false;
    if (!old->progress.exited_at)
        return old->pid == rank->pid;
    return old->number == rank->number && old->job == rank->job &&
           text_equal(old->world, rank->world);
}

/* A second NCCL process with one rank begins a new run, such as torchrun's restart. */
static void forget_nccl_run(const struct rank *rank)
{
    bool is_new_run = false;
    ranks_each (old)
        is_new_run |= old->progress.exited_at && replaces(rank, old);
    ranks_each (old)
        if (is_new_run && old->kind == rank->kind && old->progress.exited_at &&
            old->job == rank->job && text_equal(old->world, rank->world))
            rank_free(old);
}

bool ranks_add_page(struct live_step *step, const struct tracked_library *kind, int pid,
                    int64_t start_time, int page)
{
    char world[sizeof((struct page *)0)->world + 1] = "";
    struct stat file;
    struct rank *rank = rank_new(step, pid);
    if (!rank)
        return false;
    rank->kind = kind;
    rank->start_time = start_time;
    rank->page = fcntl(page, F_DUPFD_CLOEXEC, 0);
    rank->page_inode = fstat(page, &file) == 0 ? file.st_ino : 0;
    rank->progress.tracked = rank->progress.in_init = true;
    if (pread(page, world, sizeof world - 1, offsetof(struct page, world)) > 0 && *world)
        kind->name_world(rank, world);
    if (!rank_read_head(rank, clock_steady())) {
        rank_free(rank);
        return false;
    }
    if (rank_has_nccl_page(rank))
        forget_nccl_run(rank);
    else
        routing_note_mpirun(step, world_id(rank), false);
    ranks_each (old)
        if (replaces(rank, old))
            rank_free(old);
    watch_exit(rank);
    return true;
}

void ranks_forget_earlier_run(const struct step *step)
{
    ranks_each (rank)
        if (!rank->step && rank->job == step_job(step) &&
            (!step_matches_submission(step, rank->uid, rank->submitted) ||
             rank->step_id == step->id || step->id == STEP_BATCH))
            rank_free(rank);
}

void ranks_end_step(struct live_step *step)
{
    ranks_each (rank) {
        if (rank->step != step)
            continue;
        if (!rank->progress.exited_at)
            rank_exited(rank, clock_steady());
        rank->step = NULL;
        if (!rank->kind || rank->progress.finished)
            rank_free(rank);
    }
}

void ranks_kill_world(int64_t job, int64_t uid, const char *world)
{
    ranks_each (rank)
        if (rank->kind && !rank->progress.exited_at && rank->step && rank->job == job &&
            rank->uid == uid && text_equal(rank->world, world))
            process_signal(rank->pid, rank->start_time, SIGKILL);
}
