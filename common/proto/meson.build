uses = [common_ipc]
needs = [dependency('json-c'), dependency('libcrypto')]
sources = files(
  'cluster_report.c', 'cluster_report_text.c',
  'codec.c', 'command.c', 'evidence.c', 'gpu_readings.c', 'hardware.c', 'hit_jobs.c', 'inventory.c',
  'job_name.c', 'json.c', 'library.c', 'observation.c', 'python_rank.c', 'rank_letters.c',
  'report.c', 'slow_cause.c', 'slurm.c', 'snapshot.c', 'stacks_helper.c', 'step_report.c',
  'timing.c')
