uses = [common_stacks, daemon_lib, daemon_node_ranks, daemon_node_steps]

node_daemon = executable('rollcalld',
  'cleanup.c', 'compaction.c', 'ending.c', 'guests.c', 'kernel.c', 'launch.c', 'listener.c',
  'main.c', 'monitor.c', 'pulse.c', 'ranks.c', 'script_log.c', 'seats.c', 'shelter.c', 'snapshot.c',
  'speech.c', 'spool.c', 'stacks.c', 'steps.c', 'uplink.c',
  dependencies: [uses, needs], install: true, install_dir: sbin_dir)
