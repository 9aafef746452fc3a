uses = [cli_doctor, cli_hunt, common_binding, common_health_checks, common_job, common_stacks]
sources = files(
  'admin.c', 'binding.c', 'check.c', 'evidence.c', 'gate.c', 'history.c', 'hunt.c', 'inventory.c',
  'node.c', 'preflight.c', 'report.c', 'retest.c', 'stacks.c', 'status.c', 'suspects.c', 'sweep.c', 'untold.c', 'watch.c',
  'web.c', 'why.c')
