executable('rollcall',
  'admin.c', 'binding.c', 'check.c', 'gate.c',
  'history.c', 'hub.c', 'main.c', 'node.c', 'preflight.c', 'status.c',
  'stacks.c', 'table.c', 'untold.c', 'watch.c', 'why.c',
  dependencies: common, install: true, install_dir: bin_dir)
