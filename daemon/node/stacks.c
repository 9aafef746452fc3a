/* Answers the hub's orders for stacks, by running rollcall-stacks.
 *
 * Reading a stack can stop a rank for a moment, so orders take turns, with a rest between them.
 */
#include "base/clock.h"
#include "base/install.h"
#include "node.h"
#include "proto/job_name.h"
#include "stacks/runs.h"

#define MAX_WAITING_OF_USER 3

static void refuse(struct daemon *daemon, json_object *order, const char *error)
{
    json_object *answer = json_object_new_object();
    json_set_text(answer, "error", error);
    uplink_answer(daemon, json_number(order, "request", 0), answer);
}

static json_object *first_order(const struct stack_reader *reader)
{
    return json_length(reader->orders) ? json_object_array_get_idx(reader->orders, 0) : NULL;
}

static void finish_order(struct stack_reader *reader, int64_t rest)
{
    json_object_array_del_idx(reader->orders, 0, 1);
    reader->worker = NULL;
    timer_set(reader->timer, rest);
}

static void on_read(void *context, const struct work_done *done)
{
    struct daemon *daemon = context;
    json_object *order = first_order(&daemon->stacks);
    auto_json json_object *answer = json_object_new_object();
    char error[256];
    stack_runs_from_lines(buf_text(&done->output), answer);
    snprintf(error, sizeof error, "rollcall-stacks: %s", text_or(done->failure, done->errors));
    if (done->failure || *done->errors)
        json_set_text(answer, "error", error);
    if (strlen(json_write(answer)) > MAX_REQUEST_BYTES - KB)
        refuse(daemon, order, "the stacks are too large to send");
    else
        uplink_answer(daemon, json_number(order, "request", 0), json_object_get(answer));
    finish_order(&daemon->stacks, STACKS_MIN_INTERVAL);
}

/* The helper's input, or NULL if none of the steps runs here. It is of one user's steps. */
static json_object *describe_steps(struct daemon *daemon, json_object *order)
{
    json_object *wanted = json_list(order, "steps");
    auto_json json_object *input = json_object_new_object();
    json_object *steps = json_set_list(input, "steps");
    json_set_flag(input, "full", text_equal(json_text(order, "type"), "full-stacks"));
    json_each (name, wanted) {
        const struct live_step *live = steps_find(daemon, name);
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

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    struct stack_reader *reader = &daemon->stacks;
    json_object *order = first_order(reader);
    if (!order || reader->worker)
        return;
    auto_json json_object *input = describe_steps(daemon, order);
    bool late = clock_steady() - json_number(order, "arrived", 0) > STACKS_WAIT - SECOND;
    if (input && !late)
        reader->worker = worker_run(&daemon->service, (char *[]){reader->helper, NULL},
                                    json_write(input), STACKS_DEADLINE, on_read, daemon);
    if (!reader->worker) {
        refuse(daemon, order, input ? "it is busy with other stacks" : NULL);
        finish_order(reader, 0);
    }
}

void stacks_obey(struct daemon *daemon, json_object *order)
{
    struct stack_reader *reader = &daemon->stacks;
    auto_json json_object *input = describe_steps(daemon, order);
    int64_t uid = json_number(input, "uid", -1), waiting = 0;
    json_each (other, reader->orders)
        waiting += json_number(other, "uid", -1) == uid;
    if (!input || waiting >= MAX_WAITING_OF_USER) {
        refuse(daemon, order, input ? "stacks are asked for too often" : NULL);
        return;
    }
    json_set_number(order, "uid", uid);
    json_set_number(order, "arrived", clock_steady());
    json_append(reader->orders, json_object_get(order));
    if (!reader->worker && !evtimer_pending(reader->timer, NULL))
        timer_set(reader->timer, 0);
}

void stacks_open(struct daemon *daemon)
{
    daemon->stacks = (struct stack_reader){
        .helper = install_path("/proc/self/exe", SBIN_DIR, LIBEXEC_DIR, "rollcall-stacks"),
        .orders = json_object_new_array(),
        .timer = timer_new(&daemon->service, on_turn, daemon)};
}

void stacks_close(struct daemon *daemon)
{
    worker_cancel(daemon->stacks.worker);
    event_free(daemon->stacks.timer);
    json_drop(&daemon->stacks.orders);
    free(daemon->stacks.helper);
}
