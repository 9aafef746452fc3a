uses = [common_proto]
sources = files(
  'format.c', 'graph.c', 'judge.c', 'python_format.c', 'python_judge.c', 'rank_map.c',
  'verdict_state.c', 'waits.c')
