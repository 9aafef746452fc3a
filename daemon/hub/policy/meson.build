uses = [common_health_checks, common_config, common_proto]
sources = files(
  'blame.c', 'cluster.c', 'confirmed_faults.c', 'decide.c',
  'hold.c', 'job_scripts.c', 'levels.c', 'mounts.c', 'outage.c',
  'polling.c', 'quorum.c', 'quota.c', 'repair.c', 'retest.c', 'silence.c', 'times.c')
