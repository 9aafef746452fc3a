service = declare_dependency(
  sources: files('service.c'), dependencies: [common, dependency('libevent_core')])

executable('rollcalld',
  'node/cleanup.c', 'node/listener.c', 'node/main.c', 'node/monitor.c', 'node/spool.c',
  'node/steps.c', 'node/uplink.c',
  dependencies: service, install: true, install_dir: sbin_dir)
