uses = [common_health, common_job]
sources = files(
  'oom.c', 'oom_kills.c', 'resources.c')
