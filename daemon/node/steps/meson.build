uses = [common_delivery, common_health_checks, daemon_node_health]
sources = files(
  'launch.c', 'message_routing.c', 'node_faults.c', 'oom.c', 'rank_exits.c',
  'resources.c', 'step_table.c', 'task_exit.c', 'usage_poll.c')
