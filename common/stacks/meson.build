uses = [common_proto]
sources = files(
  'odd.c', 'render.c', 'runs.c', 'tree.c')
