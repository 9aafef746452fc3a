uses = [common_health_checks, common_job, daemon_node_hub_client]
sources = files(
  'capture.c', 'cleanup.c', 'compaction.c', 'gpu_poll.c', 'kernel_log.c', 'monitor.c',
  'oom_kills.c', 'script_log.c', 'slurmd_log.c')
