uses = [common_job]
sources = files(
  'cycle.c', 'fold.c', 'format.c', 'graph.c', 'judge.c', 'python_format.c', 'python_judge.c',
  'node_blame.c', 'rank_map.c', 'replay.c', 'verdict_state.c', 'waits.c')
