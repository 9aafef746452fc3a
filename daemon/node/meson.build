uses = [daemon_node_sockets]

node_daemon = executable('rollcalld', 'commands.c', 'main.c', 'modules.c', 'self_protect.c',
  dependencies: [uses, needs], install: true, install_dir: sbin_dir)
