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

void command_dispatch(const struct node_command *command)
{
    enum command_type type = command->type;
    struct live_step *step = steps_find(&command->step);
    if (type == COMMAND_HEALTH)
        monitor_report();
    else if (type == COMMAND_CHECK)
        monitor_check_now(command->request);
    else if (type == COMMAND_CLEAR)
        kernel_log_clear(command->code);
    else if (type == COMMAND_EXPECT)
        monitor_set_real_memory(command->real_memory);
    else if (type == COMMAND_SCRIPT_LOG)
        script_log_handle_command(command);
    else if (type == COMMAND_FLUSH)
        uplink_flush(true);
    else if (type == COMMAND_STACKS || type == COMMAND_FULL_STACKS)
        stacks_handle_command(command);
    else if (type == COMMAND_SNAPSHOT)
        snapshot_handle_command(command);
    else if (type == COMMAND_CANCEL)
        ranks_kill_world(command->step.job, command->step.uid, command->world);
    else if (type == COMMAND_SAY && step)
        routing_handle_say(step, command);
    else if (type == COMMAND_LOOK && step)
        task_exit_report_alive(step);
    else if (type == COMMAND_SURVEY && step)
        placement_survey_now(step, command->request);
    else
        log_debug("ignored a command of type %d: it is unknown, or its step has ended", type);
}
