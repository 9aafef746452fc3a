munged_queue = static_library('munged_queue', 'munged_queue.c',
  dependencies: [common, dependency('libevent_core')])
hub_client = files('hub_address.c', 'hub_client.c')

service = declare_dependency(
  sources: files('service.c', 'systemd.c', 'worker.c'),
  link_with: munged_queue,
  dependencies: [common, dependency('libevent_core'), cc.find_library('rt', required: false)])

node_daemon = executable('rollcalld', hub_client,
  'node/cleanup.c', 'node/ending.c', 'node/guests.c', 'node/kernel.c', 'node/launch.c',
  'node/listener.c',
  'node/main.c', 'node/monitor.c', 'node/pulse.c', 'node/ranks.c', 'node/seats.c', 'node/snapshot.c',
  'node/shelter.c', 'node/speech.c',
  'node/compaction.c', 'node/script_log.c',
  'node/spool.c', 'node/stacks.c', 'node/steps.c', 'node/uplink.c',
  dependencies: service, install: true, install_dir: sbin_dir)

web_files = custom_target('web_files', output: 'web_files.inc', capture: true,
  input: ['hub/web/index.html', 'hub/web/icon.svg', 'hub/web/page.css', 'hub/web/pictures.css',
          'hub/web/chart.js', 'hub/web/dom.js', 'hub/web/hub.js', 'hub/web/job.js',
          'hub/web/keys.js', 'hub/web/lists.js', 'hub/web/main.js', 'hub/web/map.js',
          'hub/web/node.js', 'hub/web/parts.js', 'hub/web/ranks.js', 'hub/web/stacks.js'],
  command: ['sh', files('hub/embed.sh'), '@INPUT@'])

# Among 10,000 connections, glibc's allocator takes a third of the hub's time. Sanitizers bring
# their own.
allocator = get_option('b_sanitize') == 'none' ? [dependency('jemalloc')] : []

hub_daemon = executable('rollcall-hub',
  'hub/map.c', 'hub/recent.c', 'hub/trends.c', 'hub/web.c', web_files,
  'hub/access.c', 'hub/certificate.c', 'hub/doorman.c', 'hub/lobby.c',
  'hub/retention.c', 'hub/shelf.c', 'hub/admin.c', 'hub/binding.c', 'hub/canvass.c',
  'hub/outcomes.c', 'hub/prober.c', 'hub/suspects.c', 'hub/topology.c',
  'hub/delivery.c', 'hub/doctor.c', 'hub/metrics.c', 'hub/notifier.c', 'hub/outage_log.c',
  'hub/drainer.c', 'hub/history.c', 'hub/hunt.c',
  'hub/http.c', 'hub/inquiry.c',
  'hub/intake.c', 'hub/jobs.c', 'hub/main.c', 'hub/records.c', 'hub/roster.c', 'hub/routes.c',
  'hub/identity.c', 'hub/job_lookup.c', 'hub/oddities.c', 'hub/blocked_steps.c',
  'hub/backup.c', 'hub/trouble.c', 'hub/store_files.c', 'hub/store_monitor.c',
  'hub/script_queries.c',
  'hub/slurm.c', 'hub/status.c', 'hub/store.c', 'hub/teller.c', 'hub/untold.c',
  'hub/stacks.c', 'hub/vigil.c', 'hub/watch.c', 'hub/why.c',
  dependencies: [allocator, service, dependency('libmicrohttpd', version: '>= 0.9.74'),
                 dependency('sqlite3', version: '>= 3.35')],
  install: true, install_dir: sbin_dir)

executable('rollcall-slurm', 'hub/slurm_child.c',
  dependencies: [common, slurm_headers, cc.find_library('slurm', dirs: slurm_lib_dirs)],
  install_rpath: ':'.join(slurm_lib_dirs), install: true, install_dir: libexec_dir)

executable('rollcall-stacks',
  'stacks/capture.c', 'stacks/main.c', 'stacks/objects.c', 'stacks/unwind.c',
  dependencies: [common, dependency('libdw'), dependency('libelf'),
                 cc.find_library('dl', required: false)],
  install: true, install_dir: libexec_dir)
