uses = [common_ipc]
needs = [dependency('json-c'), dependency('libcrypto')]
sources = files(
  'job_name.c', 'json.c', 'observation.c', 'snapshot.c', 'step_report.c')
