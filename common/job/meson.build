uses = [common_binding]
sources = files(
  'build_ids.c', 'check_in.c', 'conclusion.c', 'cpu.c', 'crash.c',
  'missing_peers.c', 'training_crash.c', 'verdict.c')
