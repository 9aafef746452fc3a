#include "node/ranks/python_poll.h"

#include <fcntl.h>

#include "base/clock.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/ranks/python_place.h"
#include "node/ranks/python_process.h"
#include "node/ranks/stacks_runner.h"

#define MAX_HELPERS 4
#define MAX_WAITING 64
#define SAMPLE_GAP (SECOND / 3) /* the least between two samples */
#define COMMAND_WAIT SECOND

/* The Python process of a rank. */
struct process {
    int rank_pid, pid;
    bool listed;      /* it is still in the rank table */
    bool tracked;     /* it has a page, and no other entry */
    bool in_mpi;      /* its tracker shows that it makes MPI calls, or waits in one */
    bool distributed; /* it is known to have peers, and so may spin for them on a GPU */
    bool wanted;      /* its frames are to be read */
    struct python_progress progress;
    struct python_rank seen; /* from the helper's latest output, */
    uint64_t stack;          /* or 0 */
};

/* A job that has such processes. One run of the helper reads them all. */
struct job {
    LIST_ENTRY(job) link;
    int64_t id, uid;
    struct {
        struct process *at;
        size_t count;
    } processes;
    struct worker *helper;
    int64_t traces, traced_at; /* how often its native stacks have been read, and when last */
    int64_t read_at;           /* when the helper last ended */
    int64_t due;               /* when it is to start next, or 0 */
    bool asked;                /* a command waits for its samples */
    bool children;             /* the helper also reads the descendants, for a data loader */
    int passes;                /* runs of the helper since that command */
};

/* A command that waits for samples. */
struct waiting {
    struct node_command command;
    command_handler *handler;
    int64_t deadline;
};

static struct python_poll {
    LIST_HEAD(, job) jobs;
    struct waiting waiting[MAX_WAITING];
    int helper_count;
    int64_t period; /* the number of the interval of the latest poll */
    struct event *timer;
} state;

static struct job *find_job(int64_t id, int64_t uid)
{
    struct job *job;
    LIST_FOREACH (job, &state.jobs, link)
        if (job->id == id && job->uid == uid)
            return job;
    return NULL;
}

static struct process *find_process(const struct job *job, int rank_pid)
{
    for (size_t i = 0; job && i < job->processes.count; i++)
        if (job->processes.at[i].rank_pid == rank_pid)
            return &job->processes.at[i];
    return NULL;
}

static void job_free(struct job *job)
{
    LIST_REMOVE(job, link);
    state.helper_count -= job->helper != NULL;
    worker_cancel(job->helper);
    free(job->processes.at);
    free(job);
}

static void list_rank(const struct rank *rank)
{
    bool has_peers = rank->step && !rank->progress.exited_at && rank->size > 1;
    int pid = has_peers ? python_process_find(rank->pid) : 0;
    if (!pid)
        return;
    struct job *job = find_job(rank->job, rank->uid);
    if (!job) {
        job = xcalloc(1, sizeof *job);
        *job = (struct job){.id = rank->job, .uid = rank->uid};
        LIST_INSERT_HEAD(&state.jobs, job, link);
    }
    struct process *process = find_process(job, rank->pid);
    process = process ? process : array_push(&job->processes);
    if (process->pid != pid)
        *process = (struct process){.rank_pid = rank->pid, .pid = pid};
    process->tracked = rank->kind && (process->tracked || !process->listed);
    process->in_mpi = rank_has_mpi_page(rank) &&
                      (rank->progress.waiting || stall_is_moving(&rank->progress, clock_steady()));
    process->distributed |= rank->kind || rank->framework;
    process->listed = true;
}

/* Brings one job's processes, or all for -1, into line with the rank table. */
static void list_processes(int64_t id)
{
    struct job *job;
    LIST_FOREACH (job, &state.jobs, link)
        array_each (process, &job->processes)
            process->listed &= id >= 0 && job->id != id;
    ranks_each (rank)
        if (id < 0 || rank->job == id)
            list_rank(rank);
    for (struct job *next = LIST_FIRST(&state.jobs); (job = next);) {
        size_t kept = 0;
        next = LIST_NEXT(job, link);
        array_each (process, &job->processes)
            if (process->listed)
                job->processes.at[kept++] = *process;
        job->processes.count = kept;
        if (!kept)
            job_free(job);
    }
}

static bool read_counters(const struct job *job, const struct process *process,
                          struct python_counters *counters)
{
    const struct python_counters *last = &process->progress.last;
    if (!python_process_read(process->pid, clock_steady(), counters))
        return false;
    counters->traces = job->traces;
    counters->tracing = counters->at - job->traced_at < CAPTURE_DEADLINE;
    counters->has_gpu = last->has_gpu || python_process_has_gpu(process->pid);
    counters->has_peers = process->distributed;
    return true;
}

static void report_waits(struct job *job)
{
    bool due = false;
    array_each (process, &job->processes)
        due |= python_progress_should_report(&process->progress, node_config()->stall_after);
    if (!due)
        return;
    uplink_queue(&(struct node_event){EVENT_STALL, .job = job->id});
    uplink_flush(true);
}

static void take_process(struct job *job, const struct stack_process *read)
{
    struct process *process = read->python ? find_process(job, (int)read->rank) : NULL;
    if (process && !read->parent && read->pid == process->pid)
        process->stack = python_place_read(read, &process->seen);
    else if (process && read->parent && process->stack)
        python_place_add_worker(read, &process->seen);
}

static void on_frames(void *context, const struct work_done *done)
{
    struct job *job = context;
    struct stack_process read = {0};
    bool lacks_history = false;
    array_each (process, &job->processes)
        process->stack = 0;
    for (const char *rest = buf_text(&done->output); stack_process_next(&rest, &read);)
        take_process(job, &read);
    array_each (process, &job->processes) {
        struct python_counters counters;
        /* A failure to read it is no sign that it has moved. */
        if (process->stack && read_counters(job, process, &counters))
            python_progress_take(&process->progress, &counters, &process->seen, process->stack,
                                 node_config()->stall_after);
        process->distributed |= python_rank_waits(&process->progress.seen);
        lacks_history |= process->stack && process->seen.place == PYTHON_LOADER && !job->children;
        lacks_history |= process->stack && !process->progress.seen.still &&
                         (!process->tracked || process->seen.place != PYTHON_ELSEWHERE);
    }
    job->helper = NULL;
    state.helper_count--;
    job->read_at = clock_steady();
    if (job->asked && (!job->passes || (job->passes == 1 && lacks_history)))
        job->due = job->read_at + SAMPLE_GAP;
    else
        job->asked = false;
    report_waits(job);
    timer_set(state.timer, 0);
}

static void start_helper(struct job *job)
{
    CLEANUP(stack_request_free)
    struct stack_request request = {.uid = job->uid, .python = true, .threads = true};
    job->children = false;
    array_each (process, &job->processes) {
        if (process->wanted || job->asked)
            *array_push(&request.processes) = (struct stack_task){process->pid, process->rank_pid};
        job->children |= process->progress.seen.place == PYTHON_LOADER &&
                         (job->asked || process->progress.seen.motion != PYTHON_MOVES);
        process->wanted = false;
    }
    request.children = job->children;
    job->due = 0;
    job->passes++;
    job->helper = stacks_runner_start(&request, on_frames, job);
    state.helper_count++;
}

static bool is_being_sampled(const struct node_command *command)
{
    array_each (step, &command->steps) {
        const struct job *job = find_job(step->job, step->uid);
        if (job && job->asked)
            return true;
    }
    return false;
}

/* Starts the helpers that are due, and passes on the commands that need wait no longer. */
static void advance(void)
{
    struct job *job;
    int64_t now = clock_steady(), next = INT64_MAX;
    LIST_FOREACH (job, &state.jobs, link) {
        if (job->due > now)
            next = min64(next, job->due);
        else if (job->due && !job->helper && state.helper_count < MAX_HELPERS)
            start_helper(job);
    }
    for (struct waiting *each = state.waiting; each < state.waiting + MAX_WAITING; each++) {
        if (each->handler && now < each->deadline && is_being_sampled(&each->command)) {
            next = min64(next, each->deadline);
        } else if (each->handler) {
            each->handler(&each->command);
            each->handler = NULL;
            node_command_free(&each->command);
        }
    }
    if (next < INT64_MAX)
        timer_set(state.timer, next - now);
}

void python_poll_all(int64_t interval)
{
    struct job *job;
    int64_t now = clock_steady(), period = (clock_wall() + POLL_INTERVAL / 10) / interval;
    if (period == state.period)
        return;
    state.period = period;
    list_processes(-1);
    LIST_FOREACH (job, &state.jobs, link) {
        if (job->helper || job->due || now - job->read_at < SAMPLE_GAP)
            continue;
        array_each (process, &job->processes) {
            struct python_counters counters;
            if (process->in_mpi || !read_counters(job, process, &counters))
                continue;
            process->wanted = python_progress_needs_frames(&process->progress, &counters);
            if (process->wanted)
                job->due = now;
            else
                python_progress_take(&process->progress, &counters, NULL, 0,
                                     node_config()->stall_after);
        }
        if (!job->due)
            report_waits(job);
    }
    advance();
}

void python_poll_then(const struct node_command *command, command_handler *handler)
{
    int64_t now = clock_steady();
    array_each (step, &command->steps) {
        list_processes(step->job);
        struct job *job = find_job(step->job, step->uid);
        if (!job || job->asked)
            continue;
        job->asked = true;
        job->passes = 0;
        job->due = job->helper ? 0 : max64(now, job->read_at + SAMPLE_GAP);
    }
    struct waiting *slot = state.waiting;
    while (slot < state.waiting + MAX_WAITING && slot->handler)
        slot++;
    if (slot == state.waiting + MAX_WAITING || !is_being_sampled(command)) {
        handler(command);
    } else {
        *slot = (struct waiting){.handler = handler, .deadline = now + COMMAND_WAIT};
        codec_copy(&node_command_schema, &slot->command, command);
    }
    advance();
}

void python_poll_append(const struct rank *rank, struct python_ranks *out)
{
    const struct process *process = find_process(find_job(rank->job, rank->uid), rank->pid);
    if (!process || !process->progress.stack || rank->progress.exited_at)
        return;
    struct python_rank *added = array_push(out);
    *added = process->progress.seen;
    added->rank = rank->number;
    if (added->motion == PYTHON_SLEEPS && !python_rank_waits(added))
        added->sleeper = added->worker_pid ? added->worker_pid : process->pid;
    if (added->worker_pid) { /* users know it by its pid in the job's namespace */
        auto_close int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
        added->worker_pid = pidns_own_pid(proc, added->worker_pid);
    }
}

void python_poll_note_tracing(const struct node_command *command)
{
    int64_t now = clock_steady();
    array_each (step, &command->steps) {
        struct job *job = find_job(step->job, step->uid);
        if (job && job->traced_at != now) {
            job->traces++;
            job->traced_at = now;
        }
    }
}

void python_poll_open(void)
{
    state = (struct python_poll){.timer = node_timer(advance)};
}

void python_poll_close(void)
{
    for (struct job *job, *next = LIST_FIRST(&state.jobs); (job = next); job_free(job))
        next = LIST_NEXT(job, link);
    for (size_t i = 0; i < MAX_WAITING; i++)
        node_command_free(&state.waiting[i].command);
    event_free(state.timer);
}
