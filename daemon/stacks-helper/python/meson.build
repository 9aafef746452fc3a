uses = [common_base]
sources = files(
  'code.c', 'layout.c', 'memory.c', 'symbols.c', 'threads.c')
