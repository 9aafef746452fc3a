#include "node/ranks/stacks.h"

#include "base/clock.h"
#include "base/install.h"
#include "lib/worker.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/steps/step_table.h"
#include "proto/job_name.h"
#include "stacks/runs.h"

#define MAX_QUEUED_PER_USER 3

static struct stacks {
    char *helper;
    json_object *queue; /* the worker is on the first command */
    struct worker *worker;
    struct event *timer;
} stacks;

static void refuse(json_object *command, const char *error)
{
    json_object *answer = json_object_new_object();
    json_set_text(answer, "error", error);
    uplink_answer(json_number(command, "request", 0), answer);
}

static json_object *first_command(void)
{
    return json_length(stacks.queue) ? json_object_array_get_idx(stacks.queue, 0) : NULL;
}

static void finish_command(int64_t pause)
{
    json_object_array_del_idx(stacks.queue, 0, 1);
    stacks.worker = NULL;
    timer_set(stacks.timer, pause);
}

static void on_read(void *command, const struct work_done *done)
{
    auto_json json_object *answer = json_object_new_object();
    char error[256];
    stack_runs_from_lines(buf_text(&done->output), answer);
    snprintf(error, sizeof error, "rollcall-stacks: %s", text_or(done->failure, done->errors));
    if (done->failure || *done->errors)
        json_set_text(answer, "error", error);
    if (strlen(json_write(answer)) > MAX_REQUEST_BYTES - KB)
        refuse(command, "the stacks are too large to send");
    else
        uplink_answer(json_number(command, "request", 0), json_object_get(answer));
    finish_command(STACKS_MIN_INTERVAL);
}

/* The helper's input, or NULL if none of the steps runs here. It has only one user's steps. */
static json_object *helper_input(json_object *command)
{
    json_object *wanted = json_list(command, "steps");
    auto_json json_object *input = json_object_new_object();
    json_object *steps = json_set_list(input, "steps");
    json_set_flag(input, "full", text_equal(json_text(command, "type"), "full-stacks"));
    json_each (name, wanted) {
        const struct live_step *live = steps_find(name);
        const struct step *step = live ? &live->report.step : NULL;
        if (!step || json_number(input, "uid", step->uid) != step->uid)
            continue;
        json_object *item = json_append_object(steps), *tasks = json_set_list(item, "tasks");
        json_set_number(input, "uid", step->uid);
        json_set_text(item, "name", step_name(step).text);
        json_set_number(item, "job", step_job(step));
        json_set_flag(item, "has_ranks", step_has_ranks(step));
        json_set_flag(item, "proxy", live->report.proxy);
        array_each (task, &live->report.tasks) {
            json_object *entry = task->ended || task->pid <= 0 ? NULL : json_append_object(tasks);
            json_set_number(entry, "pid", task->pid);
            json_set_number(entry, "rank", task->rank);
        }
    }
    return json_length(steps) ? json_object_get(input) : NULL;
}

static void start_next(void)
{
    json_object *command = first_command();
    if (!command || stacks.worker)
        return;
    auto_json json_object *input = helper_input(command);
    bool late = clock_steady() - json_number(command, "arrived", 0) > STACKS_WAIT - SECOND;
    if (input && !late) {
        stacks.worker = worker_run(node_service(), (char *[]){stacks.helper, NULL},
                                   json_write(input), STACKS_DEADLINE, on_read, command);
    } else {
        refuse(command, input ? "it is busy with other stacks" : NULL);
        finish_command(0);
    }
}

void stacks_handle_command(json_object *command)
{
    auto_json json_object *input = helper_input(command);
    int64_t uid = json_number(input, "uid", -1), queued = 0;
    json_each (other, stacks.queue)
        queued += json_number(other, "uid", -1) == uid;
    if (!input || queued >= MAX_QUEUED_PER_USER) {
        refuse(command, input ? "stacks are asked for too often" : NULL);
        return;
    }
    json_set_number(command, "uid", uid);
    json_set_number(command, "arrived", clock_steady());
    json_append(stacks.queue, json_object_get(command));
    if (!stacks.worker && !evtimer_pending(stacks.timer, NULL))
        timer_set(stacks.timer, 0);
}

void stacks_open(void)
{
    stacks = (struct stacks){
        .helper = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-stacks"),
        .queue = json_object_new_array(),
        .timer = node_timer(start_next)};
}

void stacks_close(void)
{
    worker_cancel(stacks.worker);
    event_free(stacks.timer);
    json_drop(&stacks.queue);
    free(stacks.helper);
}
