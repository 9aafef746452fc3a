executable('rollcall',
  'admin.c', 'check.c', 'history.c', 'hub.c', 'main.c', 'node.c', 'status.c', 'table.c', 'why.c',
  'preflight.c',
  dependencies: common, install: true, install_dir: bin_dir)
