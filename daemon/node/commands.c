#include "node/commands.h"

#include "lib/log.h"
#include "node/health/kernel_log.h"
#include "node/health/monitor.h"
#include "node/health/script_log.h"
#include "node/hub_client/uplink.h"
#include "node/placement/placement.h"
#include "node/ranks/rank_table.h"
#include "node/ranks/snapshot.h"
#include "node/ranks/stacks.h"
#include "node/steps/message_routing.h"
#include "node/steps/task_exit.h"

void command_dispatch(json_object *command)
{
    const char *type = json_text(command, "type");
    int64_t request = json_number(command, "request", 0);
    struct live_step *step = steps_find(command);
    if (text_equal(type, "health"))
        monitor_report();
    else if (text_equal(type, "check"))
        monitor_check_now(request);
    else if (text_equal(type, "clear"))
        kernel_log_clear(json_text(command, "code"));
    else if (text_equal(type, "expect"))
        monitor_set_real_memory(json_number(command, "real_memory", 0));
    else if (text_equal(type, "script-log"))
        script_log_handle_command(command);
    else if (text_equal(type, "flush"))
        uplink_flush(true);
    else if (text_equal(type, "stacks") || text_equal(type, "full-stacks"))
        stacks_handle_command(command);
    else if (text_equal(type, "snapshot"))
        snapshot_handle_command(command);
    else if (text_equal(type, "cancel"))
        ranks_kill_world(json_number(command, "job", 0), json_number(command, "uid", -1),
                         json_text(command, "world"));
    else if (text_equal(type, "say") && step)
        routing_handle_say(step, command);
    else if (text_equal(type, "look") && step)
        task_exit_report_alive(step);
    else if (text_equal(type, "survey") && step)
        placement_survey_now(step, request);
    else
        log_debug("ignored a %s command: it is unknown, or its step has ended", text_or(type, "?"));
}
