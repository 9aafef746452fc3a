uses = [common_binding, common_gpu]
sources = files(
  'build_ids.c', 'check_in.c', 'conclusion.c', 'cpu.c', 'crash.c',
  'gpu_fault.c', 'missing_peers.c', 'node_failure.c', 'slow_blame.c',
  'straggler.c', 'training_crash.c', 'verdict.c',
  'performance.c', 'waiting_map.c')
