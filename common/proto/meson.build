uses = [common_ipc]
needs = [dependency('json-c'), dependency('libcrypto')]
sources = files(
  'cluster_report.c', 'cluster_report_text.c',
  'codec.c', 'command.c', 'delta.c', 'evidence.c', 'gpu_readings.c', 'hardware.c', 'hit_jobs.c', 'inventory.c',
  'job_name.c', 'json.c', 'library.c', 'login.c', 'observation.c', 'python_rank.c', 'rank_letters.c',
  'reply_binding.c', 'reply_doctor.c', 'reply_history.c', 'reply_node.c',
  'reply_performance.c', 'reply_stacks.c', 'reply_status.c',
  'reply_suspects.c', 'reply_untold.c', 'reply_watch.c', 'reply_web.c', 'reply_why.c',
  'report.c', 'slow_cause.c', 'slurm.c', 'retest.c', 'snapshot.c', 'stacks_helper.c', 'step_report.c',
  'timing.c')
