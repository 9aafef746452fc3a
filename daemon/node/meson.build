uses = [daemon_node_sockets]

node_daemon = executable('rollcalld', 'main.c', 'modules.c',
  dependencies: [uses, needs], install: true, install_dir: sbin_dir)
