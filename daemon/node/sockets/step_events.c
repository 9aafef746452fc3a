#include "node/sockets/step_events.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/user.h"
#include "ipc/page.h"
#include "node/causes/cause_watch.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/hub_client/uplink.h"
#include "node/placement/placement.h"
#include "node/ranks/rank_poll.h"
#include "node/ranks/wait_sampler.h"
#include "node/steps/launch.h"
#include "node/steps/message_routing.h"
#include "node/steps/node_faults.h"
#include "node/steps/rank_exits.h"
#include "node/steps/task_exit.h"
#include "node/steps/usage_poll.h"

static bool is_to_be_tracked(const struct step *step)
{
    const struct config *config = node_config();
    return config->tracker && !step->hang_off &&
           user_job_in_scope(config->tracker_users, config->tracker_partitions, (uid_t)step->uid,
                             step->partition);
}

static int open_proc(void)
{
    return open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

struct live_step *step_open(struct bufferevent *connection, int64_t stepd,
                            const struct message *open)
{
    struct live_step *step = xcalloc(1, sizeof *step);
    step_read(&step->report.step, open);
    if (step->report.step.job <= 0) {
        step_report_free(&step->report);
        free(step);
        return NULL;
    }
    step->connection = connection;
    step->stepd = stepd;
    auto_close int proc = open_proc();
    step->pid_depth = pidns_depth(proc, (int)stepd);
    /* Until a tracker reports from inside. */
    if (message_number(open, "container", 0) && is_to_be_tracked(&step->report.step))
        step->report.unwatched = UNWATCHED_CONTAINER;
    launch_open_step(step);
    node_faults_open_step(step);
    routing_open_step(step, open);
    placement_open_step(step, open);
    node_faults_update(step); /* needs the GPUs' indexes from the placement */
    rank_poll_open_step(step);
    cause_watch_open_step(step);
    usage_poll_open_step(step, open);
    LIST_INSERT_HEAD(&live_steps, step, link);
    if (!step_has_ranks(&step->report.step)) /* the hub warns of the allocation's unhealthy nodes */
        uplink_flush(true);
    step_changed(step);
    return step;
}

static void on_launch(struct live_step *step, const struct message *message)
{
    auto_findings struct findings found = {0};
    launch_judge(step, message, &found);
    node_faults_judge_launch(step, &found);
    placement_judge_launch(step, &found);
    routing_launched(step, &found,
                     step_has_ranks(&step->report.step) ? receiver_owes_layout(&step->receiver)
                                                        : monitor_summary().degraded);
    placement_expect_ranks(step);
    rank_poll_add_tasks(step);
}

static void on_checked(struct live_step *step, const struct message *message)
{
    auto_findings struct findings found = {0};
    launch_judge_deferred(step, message, &found);
    routing_launched(step, &found, false);
}

static void on_failed(struct live_step *step, const struct message *message)
{
    launch_confirm(step, message, &step->unannounced);
    routing_failed(step, &step->unannounced);
    findings_free(&step->unannounced);
}

static void on_task_start(struct live_step *step, const struct message *message)
{
    if (step->report.tasks.count >= MAX_LOCAL_TASKS)
        return;
    struct task *task = array_push(&step->report.tasks);
    task->rank = message_number(message, "rank", 0);
    /* Under namespace/linux, slurmstepd is in the job's PID namespace. */
    auto_close int proc = step->pid_depth ? open_proc() : -1;
    task->pid = pidns_find_child(proc, (int)step->stepd, step->pid_depth,
                                 (int)message_number(message, "pid", 0), &step->children);
    text_replace(&task->cpus, message_text(message, "cpus"));
}

static void on_task_end(struct live_step *step, const struct message *message)
{
    int64_t rank = message_number(message, "rank", -1) + launch_rank_offset(step);
    bool failed_before = step_report_has_failed_task(&step->report);
    step->receiver.srun_crashed = message_number(message, "srun_crashed", 0);
    array_each (task, &step->report.tasks) {
        if (task->rank == rank) {
            task->status = message_number(message, "status", 0);
            task->ended = message_number(message, "time", 1);
            if (!task->status)
                launch_task_succeeded(step);
            task_exit_judge(step, task);
            rank_exits_end_task(step, task);
        }
    }
    if (failed_before) { /* only the first failure is followed by MESSAGE_FAILED */
        findings_append(&step->report.findings, &step->unannounced);
        findings_free(&step->unannounced);
    }
}

void step_handle_message(struct live_step *step, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_TASK_START:
        on_task_start(step, message);
        break;
    case MESSAGE_LAUNCH:
        on_launch(step, message);
        break;
    case MESSAGE_CHECKED:
        on_checked(step, message);
        break;
    case MESSAGE_FAILED:
        on_failed(step, message);
        break;
    case MESSAGE_TASK_END:
        on_task_end(step, message);
        break;
    case MESSAGE_DISPLAYED:
        message_each (field, message)
            if (field_value(field, "code"))
                receiver_shown(&step->receiver, field_value(field, "code"));
        break;
    case MESSAGE_SCRIPT_END:
        routing_script_ended(step);
        wait_sampler_summarize(step);
        usage_poll_report_script(step);
        break;
    case MESSAGE_SCRIPT_HELD:
        routing_script_held(step);
        break;
    case MESSAGE_STEP_CLOSE:
        step->report.ended = message_number(message, "time", 1);
        usage_poll_end_step(step, message);
        if (findings_find(&step->report.findings, CODE_LAUNCH_NO_CHECK_IN))
            launch_check_in(step);
        break;
    default:
        return;
    }
    step_changed(step);
}

static void report_end(struct live_step *step)
{
    struct step_report *report = &step->report;
    if (!report->ended) /* its slurmstepd was killed, and sent no MESSAGE_STEP_CLOSE */
        report->ended = clock_wall();
    findings_append(&report->findings, &step->unannounced);
    /* The hub learns of the step from its first node, and queries the others when it needs to. */
    uplink_flush(step_is_urgent(step) || !report->step.node_index);
    step_send_report(step);
    monitor_job_ended();
}

void step_close(struct live_step *step, bool ended)
{
    LIST_REMOVE(step, link);
    rank_poll_close_step(step);
    if (ended)
        report_end(step);
    rank_exits_close_step(step);
    cause_watch_close_step(step);
    placement_close_step(step);
    receiver_free(&step->receiver);
    launch_close_step(step);
    node_faults_close_step(step);
    step_report_free(&step->report);
    findings_free(&step->unannounced);
    free(step->children.at);
    free(step);
}
