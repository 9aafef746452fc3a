uses = []
sources = files(
  'alloc.c', 'buf.c', 'child.c', 'hostlist.c', 'install.c', 'io.c', 'lookup.c',
  'ranges.c', 'slurm_time.c', 'spawn.c', 'text.c', 'user.c')
