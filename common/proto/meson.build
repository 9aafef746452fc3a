uses = [common_ipc]
needs = [dependency('json-c'), dependency('libcrypto')]
sources = files(
  'codec.c', 'command.c', 'gpu_readings.c', 'hit_jobs.c', 'inventory.c',
  'job_name.c', 'json.c', 'library.c', 'observation.c', 'report.c', 'slow_cause.c', 'slurm.c',
  'python_rank.c', 'rank_letters.c', 'snapshot.c', 'stacks_helper.c', 'step_report.c', 'timing.c')
