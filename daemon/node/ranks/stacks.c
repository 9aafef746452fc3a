#include "node/ranks/stacks.h"

#include "base/clock.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/ranks/python_poll.h"
#include "node/ranks/rank_table.h"
#include "node/ranks/stacks_runner.h"
#include "proto/job_name.h"
#include "stacks/runs.h"

#define MAX_QUEUED_PER_USER 3

/* A command that waits for the helper. */
struct queued {
    struct node_command command;
    int64_t uid, arrived;
};

static struct stacks {
    struct {
        struct queued *at;
        size_t count;
    } queue; /* the worker is on the first command */
    struct worker *worker;
    struct event *timer;
} stacks;

static void refuse(const struct node_command *command, char *error)
{
    uplink_answer(command->request, &(struct node_answer){.error = error});
}

static void finish_command(int64_t pause)
{
    node_command_free(&stacks.queue.at->command);
    memmove(stacks.queue.at, stacks.queue.at + 1, --stacks.queue.count * sizeof *stacks.queue.at);
    stacks.worker = NULL;
    timer_set(stacks.timer, pause);
}

static void on_read(void *context, const struct work_done *done)
{
    (void)context;
    const struct node_command *command = &stacks.queue.at->command;
    auto_json json_object *read = json_object_new_object();
    char error[256];
    stack_runs_from_lines(buf_text(&done->output), read);
    snprintf(error, sizeof error, "rollcall-stacks: %s", text_or(done->failure, done->errors));
    struct node_answer answer = {.runs = json_list(read, "runs"),
                                 .error = done->failure || *done->errors ? error : NULL};
    if (strlen(json_write(read)) > MAX_REQUEST_BYTES - 2 * KB)
        refuse(command, "the stacks are too large to send");
    else
        uplink_answer(command->request, &answer);
    finish_command(STACKS_MIN_INTERVAL);
}

static void add_step(const struct live_step *live, struct stack_request *request)
{
    const struct step *step = &live->report.step;
    struct stack_step *added = array_push(&request->steps);
    *added = (struct stack_step){.name = xstrdup(step_name(step).text),
                                 .job = step_job(step),
                                 .has_ranks = step_has_ranks(step),
                                 .proxy = live->report.proxy};
    request->uid = step->uid;
    array_each (task, &live->report.tasks)
        if (!task->ended && task->pid > 0)
            *array_push(&added->tasks) = (struct stack_task){(int)task->pid, task->rank};
    ranks_each (rank)
        if (rank->step == live && rank->framework && rank->env.source == RANK_BY_SPAWN)
            *array_push(&added->spawned) = (struct stack_task){rank->pid, rank->number};
}

/* The helper's input: those of the steps that run here, and only one user's. */
static struct stack_request request_for(const struct node_command *command)
{
    struct stack_request request = {.uid = -1, .full = command->type == COMMAND_FULL_STACKS};
    array_each (name, &command->steps) {
        const struct live_step *live = steps_find(name);
        if (live && (!request.steps.count || live->report.step.uid == request.uid))
            add_step(live, &request);
    }
    return request;
}

static void start_next(void)
{
    if (!stacks.queue.count || stacks.worker)
        return;
    const struct node_command *command = &stacks.queue.at->command;
    CLEANUP(stack_request_free) struct stack_request request = request_for(command);
    bool late = clock_steady() - stacks.queue.at->arrived > STACKS_WAIT - SECOND;
    if (request.steps.count && !late) {
        python_poll_note_tracing(command);
        stacks.worker = stacks_runner_start(&request, on_read, NULL);
    } else {
        refuse(command, request.steps.count ? "it is busy with other stacks" : NULL);
        finish_command(0);
    }
}

void stacks_handle_command(const struct node_command *command)
{
    CLEANUP(stack_request_free) struct stack_request request = request_for(command);
    int64_t queued = 0;
    array_each (other, &stacks.queue)
        queued += other->uid == request.uid;
    if (!request.steps.count || queued >= MAX_QUEUED_PER_USER) {
        refuse(command, request.steps.count ? "stacks are asked for too often" : NULL);
        return;
    }
    struct queued *added = array_push(&stacks.queue);
    *added = (struct queued){.uid = request.uid, .arrived = clock_steady()};
    codec_copy(&node_command_schema, &added->command, command);
    if (!stacks.worker && !evtimer_pending(stacks.timer, NULL))
        timer_set(stacks.timer, 0);
}

void stacks_open(void)
{
    stacks_runner_open();
    stacks = (struct stacks){.timer = node_timer(start_next)};
}

void stacks_close(void)
{
    worker_cancel(stacks.worker);
    event_free(stacks.timer);
    array_each (queued, &stacks.queue)
        node_command_free(&queued->command);
    free(stacks.queue.at);
    stacks_runner_close();
}
