/* Gives the steps' receivers their clock, config and connections. */
#include "node/steps/message_routing.h"

#include "base/clock.h"
#include "ipc/requeue.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"

static struct {
    struct event *timer;
    struct shown_cache shown;
    char *shape; /* of this node's CPUs; NULL until it is needed */
} routing;

static void send_to_stepd(void *context, enum message_type type, const struct buf *fields)
{
    struct live_step *step = context;
    connection_send(step->connection, type, fields);
}

static void on_report_changed(void *step)
{
    step_changed(step);
}

static struct node_facts own_facts(void *context, const char *name)
{
    (void)context, (void)name;
    if (!routing.shape)
        routing.shape = machine_shape(node_machine());
    return (struct node_facts){.shape = routing.shape};
}

void routing_settle(void)
{
    struct uplink_status uplink = uplink_status();
    int64_t now = clock_steady();
    steps_each (step) {
        int64_t due =
            receiver_run(&step->receiver, (struct hub_link){uplink.down, uplink.acknowledged}, now);
        if (due)
            timer_hasten(routing.timer, due - now);
    }
}

void routing_open(void)
{
    routing.timer = node_timer(routing_settle);
}

void routing_close(void)
{
    event_free(routing.timer);
    text_replace(&routing.shape, NULL);
}

static bool may_requeue(const struct live_step *step)
{
    return requeue_applies(&step->report.step, node_config()->requeue_partitions);
}

static void send_hold(struct live_step *step, bool hold)
{
    auto_buf struct buf fields = {0};
    fields_put_number(&fields, "hold", hold);
    fields_put_number(&fields, "mpirun_failed", step->report.mpirun == MPIRUN_FAILED);
    connection_send(step->connection, MESSAGE_REQUEUE, &fields);
}

void routing_note_mpirun(const struct live_step *of_rank, int64_t world, bool failed)
{
    steps_each (step) {
        int64_t *state = &step->report.mpirun;
        if (step->report.step.job != of_rank->report.step.job || !may_requeue(step))
            continue;
        int64_t before = *state;
        if (!failed && *state) {
            *state = MPIRUN_RETRIED;
            step->retried_world = world;
        }
        /* A rank of the run before may die late. */
        if (failed && (*state != MPIRUN_RETRIED || world == step->retried_world))
            *state = MPIRUN_FAILED;
        if (*state != before) {
            step_changed(step);
            uplink_flush(true);
        }
    }
}

void routing_script_ended(struct live_step *step)
{
    if (step->report.mpirun == MPIRUN_FAILED)
        send_hold(step, true);
}

void routing_script_held(struct live_step *step)
{
    step->report.script_held = !uplink_status().down;
    if (!step->report.script_held)
        send_hold(step, false);
}

void routing_open_step(struct live_step *step, const struct message *open)
{
    const struct step *own = &step->report.step;
    text_set(step->report.node, node_name());
    step->receiver = (struct receiver){
        .report = &step->report,
        .cache = &routing.shown,
        .own_node = {own_facts},
        .enabled = config_speaks_to(node_config(), (uid_t)own->uid, own->partition),
        .plugin_acknowledges = message_number(open, "acknowledges", 0),
        .send = send_to_stepd,
        .report_changed = on_report_changed,
        .context = step};
    if (may_requeue(step))
        send_hold(step, true);
}

void routing_launched(struct live_step *step, const struct findings *found, bool hold)
{
    receiver_ask(&step->receiver, found, hold, clock_steady());
    routing_settle();
}

void routing_failed(struct live_step *step, const struct findings *found)
{
    int64_t failed_at = 0;
    array_each (task, &step->report.tasks)
        failed_at = max64(failed_at, task->status ? task->ended : 0);
    receiver_ask_after_failure(&step->receiver, found, clock_wall() - failed_at, clock_steady());
    routing_settle();
}
