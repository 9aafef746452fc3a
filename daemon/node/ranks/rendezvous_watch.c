/* Each look has two stages: rollcall-stacks reads the step's Python frames, and if a process is in
 * the rendezvous, a child reads its arguments and sockets. One step is looked at at a time. */
#include "node/ranks/rendezvous_watch.h"

#include <stdio.h>

#include "base/clock.h"
#include "node/context/context.h"
#include "node/ranks/python_place.h"
#include "node/ranks/rank_table.h"
#include "node/ranks/rendezvous_facts.h"
#include "node/ranks/stacks_runner.h"

/* Looks become rarer while nothing changes. */
#define MIN_INTERVAL (2 * SECOND)
#define MAX_INTERVAL MINUTE

struct step_rendezvous {
    int64_t changed_at, due; /* `due` is 0 if there is nothing to look at */
    int pid;                 /* the process whose wait is in the report */
};

static struct rendezvous_watch {
    struct event *timer;
    struct worker *worker;
    /* The look in progress. */
    struct live_step *step;
    struct peer_wait wait;
    int pid;
} watch;

static void end_look(void)
{
    codec_free(&peer_wait_schema, &watch.wait);
    watch.worker = NULL;
    watch.step = NULL;
    watch.pid = 0;
    timer_set(watch.timer, 0);
}

static void report_wait(struct live_step *step, const struct peer_wait *wait)
{
    struct peer_wait *reported = &step->report.peer_wait;
    if (codec_equal(&peer_wait_schema, reported, wait))
        return;
    codec_free(&peer_wait_schema, reported);
    codec_copy(&peer_wait_schema, reported, wait);
    step_changed(step);
}

static void print_facts(void *context)
{
    (void)context;
    rendezvous_facts_read(watch.step, watch.pid, &watch.wait);
    auto_free char *text = codec_print(&peer_wait_schema, &watch.wait);
    fputs(text, stdout);
}

static void on_facts(void *context, const struct work_done *done)
{
    (void)context;
    struct live_step *step = watch.step;
    struct step_rendezvous *state = step->rendezvous;
    struct peer_wait wait = {0};
    if (work_succeeded(done) && codec_parse(&peer_wait_schema, &wait, &done->output, NULL) == 0) {
        wait.since = state->pid == watch.pid ? step->report.peer_wait.since : clock_wall();
        int64_t timeout = step->report.step.check_in; /* 0 for none */
        int64_t left = timeout ? wait.since + timeout - clock_wall() : MAX_INTERVAL;
        wait.overdue = left <= 0;
        if (!wait.overdue)
            state->due = min64(state->due, clock_steady() + left);
        state->pid = watch.pid;
        report_wait(step, &wait);
    }
    codec_free(&peer_wait_schema, &wait);
    end_look();
}

static bool has_frame_in(const struct stack_process *process, const char *file)
{
    array_each (thread, &process->threads)
        array_each (frame, &thread->frames)
            if (strstr(frame->file, file))
                return true;
    return false;
}

/* The Python processes of one look. */
struct survey {
    struct ranges all, parents, waiting, agents;
};

static void add_process(struct survey *survey, const struct stack_process *process)
{
    struct python_rank seen = {0};
    uint32_t pid = (uint32_t)process->pid;
    if (has_frame_in(process, "/multiprocessing/resource_tracker.py"))
        return;
    python_place_read(process, &seen);
    bool is_agent = has_frame_in(process, "/torch/distributed/launcher/api.py");
    ranges_add(&survey->all, pid, pid);
    ranges_add(&survey->parents, (uint32_t)process->parent, (uint32_t)process->parent);
    if (is_agent)
        ranges_add(&survey->agents, pid, pid);
    /* A torchrun that is not the store's host waits for that host before its rendezvous. */
    if (!text_equal(seen.call, "init_process_group") &&
        !(is_agent && has_frame_in(process, "/torch/distributed/elastic/rendezvous/")))
        return;
    ranges_add(&survey->waiting, pid, pid);
    if (watch.pid) /* the oldest is most likely rank 0, which serves the store */
        return;
    watch.pid = process->pid;
    watch.wait.by_torchrun = is_agent;
    watch.wait.serves_store = is_agent || has_frame_in(process, "/torch/distributed/rendezvous.py");
    if (!is_agent && *seen.line.file)
        watch.wait.place = text_format("%s:%d", text_basename(seen.line.file), seen.line.number);
}

/* A process that has started others, as torch.multiprocessing.spawn does, is not a rank. */
static int64_t count_ranks(const struct survey *survey)
{
    int64_t count = 0;
    array_each (range, &survey->all)
        for (uint32_t pid = range->first; pid <= range->last; pid++)
            count += ranges_has(&survey->waiting, pid) || !ranges_has(&survey->parents, pid);
    return count;
}

static void on_frames(void *context, const struct work_done *done)
{
    (void)context;
    struct step_rendezvous *state = watch.step->rendezvous;
    struct survey survey = {0};
    struct stack_process process = {0};
    for (const char *rest = buf_text(&done->output); stack_process_next(&rest, &process);)
        if (process.python && process.pid > 0)
            add_process(&survey, &process);
    watch.wait.processes =
        watch.wait.by_torchrun ? (int64_t)ranges_size(&survey.agents) : count_ranks(&survey);
    /* The long wait of a process that has ended stays in the report, for `rollcall why`. */
    if (state->pid && !ranges_has(&survey.waiting, (uint32_t)state->pid) &&
        (ranges_has(&survey.all, (uint32_t)state->pid) || !watch.step->report.peer_wait.overdue)) {
        state->pid = 0;
        report_wait(watch.step, &(struct peer_wait){0});
    }
    if (watch.pid && (watch.wait.by_torchrun || !survey.agents.count))
        watch.worker = worker_call(node_service(), print_facts, STACKS_DEADLINE, on_facts, NULL);
    else
        end_look();
    if (!survey.all.count && work_succeeded(done) && clock_steady() - state->changed_at > MINUTE)
        state->due = 0;
    ranges_free(&survey.all);
    ranges_free(&survey.parents);
    ranges_free(&survey.waiting);
    ranges_free(&survey.agents);
}

/* torchrun starts its ranks after the rendezvous. */
static bool is_under_way(const struct live_step *step)
{
    ranks_each (rank)
        if (rank->step == step && !rank->progress.exited_at &&
            (rank_has_mpi_page(rank) || (rank->framework && rank->env.source == RANK_BY_TORCHRUN)))
            return true;
    return false;
}

static void start_look(struct live_step *step)
{
    CLEANUP(stack_request_free)
    struct stack_request request = {.uid = step->report.step.uid, .python = true, .children = true};
    array_each (task, &step->report.tasks)
        if (!task->ended && task->pid > 0)
            array_push(&request.processes)->pid = (int)task->pid;
    watch.step = step;
    watch.worker = stacks_runner_start(&request, on_frames, NULL);
}

static void look_at_due_steps(void)
{
    int64_t now = clock_steady();
    steps_each (step) {
        struct step_rendezvous *state = step->rendezvous;
        if (!state || !state->due || watch.worker)
            continue;
        if (state->due <= now) {
            state->due =
                now + min64(max64((now - state->changed_at) / 2, MIN_INTERVAL), MAX_INTERVAL);
            if (!is_under_way(step)) {
                start_look(step);
            } else {
                state->pid = 0;
                report_wait(step, &(struct peer_wait){0});
            }
        }
        timer_hasten(watch.timer, state->due - now);
    }
}

void rendezvous_watch_step(struct live_step *step)
{
    if (step->report.step.node_index || step->report.proxy)
        return;
    if (!step->rendezvous)
        step->rendezvous = xcalloc(1, sizeof *step->rendezvous);
    struct step_rendezvous *state = step->rendezvous;
    state->changed_at = clock_steady();
    state->due = min64(state->due ? state->due : INT64_MAX, state->changed_at + MIN_INTERVAL);
    timer_hasten(watch.timer, MIN_INTERVAL);
}

void rendezvous_watch_close_step(struct live_step *step)
{
    if (watch.step == step) {
        worker_cancel(watch.worker);
        end_look();
    }
    free(step->rendezvous);
    step->rendezvous = NULL;
}

void rendezvous_watch_open(void)
{
    watch = (struct rendezvous_watch){.timer = node_timer(look_at_due_steps)};
}

void rendezvous_watch_close(void)
{
    worker_cancel(watch.worker);
    codec_free(&peer_wait_schema, &watch.wait);
    event_free(watch.timer);
    watch = (struct rendezvous_watch){0};
}
