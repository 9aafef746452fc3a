uses = [common_launch, common_stacks, daemon_hub_cluster, daemon_hub_notify, daemon_hub_suspects,
  daemon_lib]
needs = [dependency('libmicrohttpd', version: '>= 0.9.74'), dependency('sqlite3', version: '>= 3.35')]

web_files = custom_target('web_files', output: 'web_files.inc', capture: true,
  input: ['web/index.html', 'web/icon.svg', 'web/page.css', 'web/pictures.css',
          'web/chart.js', 'web/dom.js', 'web/hub.js', 'web/job.js',
          'web/keys.js', 'web/lists.js', 'web/main.js', 'web/map.js',
          'web/node.js', 'web/parts.js', 'web/ranks.js', 'web/stacks.js'],
  command: ['sh', files('embed.sh'), '@INPUT@'])

# Among 10,000 connections, glibc's allocator takes a third of the hub's time. Sanitizers bring
# their own.
allocator = get_option('b_sanitize') == 'none' ? [dependency('jemalloc')] : []

hub_daemon = executable('rollcall-hub', web_files,
  'access.c', 'admin.c', 'backup.c', 'binding.c', 'blocked_steps.c', 'canvass.c', 'certificate.c',
  'delivery.c', 'doctor.c', 'doorman.c', 'drainer.c', 'history.c', 'http.c', 'hunt.c', 'identity.c',
  'inquiry.c', 'intake.c', 'job_lookup.c', 'jobs.c', 'lobby.c', 'main.c', 'map.c', 'metrics.c',
  'notifier.c', 'oddities.c', 'outage_log.c', 'outcomes.c', 'prober.c', 'recent.c', 'records.c',
  'retention.c', 'roster.c', 'routes.c', 'script_queries.c', 'shelf.c', 'slurm.c', 'stacks.c',
  'status.c', 'store.c', 'store_files.c', 'store_monitor.c', 'suspects.c', 'teller.c', 'topology.c',
  'trends.c', 'trouble.c', 'untold.c', 'vigil.c', 'watch.c', 'web.c', 'why.c',
  dependencies: [allocator, uses, needs], install: true, install_dir: sbin_dir)
