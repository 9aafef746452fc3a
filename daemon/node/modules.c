#include "node/modules.h"

#include "node/commands.h"
#include "node/health/kernel_log.h"
#include "node/health/script_log.h"
#include "node/hub_client/uplink.h"
#include "node/placement/placement.h"
#include "node/ranks/rank_poll.h"
#include "node/ranks/stacks.h"
#include "node/sockets/plugin_socket.h"
#include "node/sockets/user_socket.h"
#include "node/steps/message_routing.h"
#include "node/steps/task_exit.h"

bool modules_open(void)
{
    if (uplink_open(&(struct uplink_callbacks){.before_report = steps_send_reports,
                                               .fill_heartbeat = monitor_fill_heartbeat,
                                               .on_command = command_dispatch,
                                               .after_request = routing_settle}) < 0)
        return false;
    kernel_log_open(task_exit_note_kernel_line, monitor_take_events);
    monitor_open(&(struct monitor_callbacks){.job_running = steps_running,
                                             .on_settled = plugin_socket_answer_gates});
    routing_open();
    placement_open();
    rank_poll_open();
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
    placement_close();
    routing_close();
    script_log_close();
    monitor_close();
    kernel_log_close();
    uplink_close();
}
