#include "node/modules.h"

#include "lib/log.h"
#include "node/causes/cause_watch.h"
#include "node/health/kernel_log.h"
#include "node/health/monitor.h"
#include "node/health/script_log.h"
#include "node/hub_client/uplink.h"
#include "node/placement/placement.h"
#include "node/ranks/python_poll.h"
#include "node/ranks/rank_discovery.h"
#include "node/ranks/rank_poll.h"
#include "node/ranks/snapshot.h"
#include "node/ranks/stacks.h"
#include "node/ranks/wait_sampler.h"
#include "node/sockets/plugin_socket.h"
#include "node/sockets/user_socket.h"
#include "node/steps/launch.h"
#include "node/steps/message_routing.h"
#include "node/steps/node_faults.h"
#include "node/steps/task_exit.h"
#include "node/steps/usage_poll.h"

static void sample_and_snapshot(const struct node_command *command)
{
    python_poll_then(command, snapshot_handle_command);
}

static void report_timing(struct live_step *step)
{
    wait_sampler_summarize(step);
    step->unreported = true;
    uplink_flush(true);
}

static void report_steps(void)
{
    launch_request_checks();
    uplink_flush(true);
}

static void dispatch_command(const struct node_command *command)
{
    enum command_type type = command->type;
    struct live_step *step = steps_find(&command->step);
    if (type == COMMAND_HEALTH)
        monitor_report();
    else if (type == COMMAND_CHECK && command->fresh)
        monitor_check_afresh(command->request);
    else if (type == COMMAND_CHECK)
        monitor_check_now(command->request);
    else if (type == COMMAND_CLEAR)
        kernel_log_clear(command->code);
    else if (type == COMMAND_EXPECT)
        monitor_set_real_memory(command->real_memory);
    else if (type == COMMAND_SCRIPT_LOG)
        script_log_handle_command(command);
    else if (type == COMMAND_FAILED)
        node_faults_notify(&command->message.findings);
    else if (type == COMMAND_PEER_FAILED && step)
        node_faults_notify_of_peer(step, &command->message.findings);
    else if (type == COMMAND_FLUSH)
        report_steps();
    else if (type == COMMAND_STACKS || type == COMMAND_FULL_STACKS)
        stacks_handle_command(command);
    else if (type == COMMAND_SNAPSHOT)
        rank_discovery_before(command, sample_and_snapshot);
    else if (type == COMMAND_CANCEL)
        ranks_kill_world(command->step.job, command->step.uid, command->world);
    else if (type == COMMAND_SAY && step)
        receiver_show(&step->receiver, &command->message);
    else if (type == COMMAND_LOOK && step)
        task_exit_report_alive(step);
    else if (type == COMMAND_SURVEY && step)
        placement_survey_now(step, command->request);
    else if (type == COMMAND_TIMING && step)
        report_timing(step);
    else
        log_debug("ignored a command of type %d: it is unknown, or its step has ended", type);
}

bool modules_open(void)
{
    if (uplink_open(&(struct uplink_callbacks){.before_report = steps_send_reports,
                                               .fill_heartbeat = monitor_fill_heartbeat,
                                               .on_command = dispatch_command,
                                               .after_request = routing_settle}) < 0)
        return false;
    kernel_log_open(task_exit_note_kernel_line, monitor_take_events);
    monitor_open(&(struct monitor_callbacks){.job_running = steps_running,
                                             .on_settled = plugin_socket_answer_gates,
                                             .on_changed = node_faults_notice_health});
    routing_open();
    placement_open();
    usage_poll_open();
    rank_poll_open();
    cause_watch_open();
    stacks_open();
    return plugin_socket_open() == 0 && user_socket_open() == 0;
}

void modules_close(void)
{
    steps_send_reports();
    rank_poll_close(); /* before their steps close, or live ranks would count as exited */
    user_socket_close();
    plugin_socket_close();
    stacks_close();
    cause_watch_close();
    usage_poll_close();
    placement_close();
    node_faults_close();
    routing_close();
    script_log_close();
    monitor_close();
    kernel_log_close();
    uplink_close();
}
