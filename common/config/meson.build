uses = [common_ipc]
needs = [dependency('libconfuse')]
sources = files(
  'blocks.c', 'expected.c', 'keys.c', 'modules.c', 'parse.c', 'review.c')
