uses = [common_launch, daemon_hub_cluster]
sources = files(
  'array_summary.c', 'blocked_steps.c', 'ending.c',
  'hang_actions.c', 'hang_monitor.c', 'idle_gpus.c', 'inventory_hints.c', 'job_inventory.c',
  'job_query.c', 'outcomes.c', 'step_cache.c',
  'requeue_rules.c', 'requeuer.c', 'shared_report.c', 'step_performance.c',
  'slow_monitor.c', 'slow_ranks.c', 'step_ingest.c', 'steps.c', 'user_messages.c',
  'snapshot_budget.c', 'step_outlines.c', 'world_verdicts.c', 'worlds.c')
