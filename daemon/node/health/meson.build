uses = [common_health, common_job, daemon_node_hub_client]
sources = files(
  'cleanup.c', 'compaction.c', 'kernel_log.c', 'monitor.c', 'oom_kills.c', 'script_log.c')
