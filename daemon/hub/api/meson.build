uses = [common_klog, common_stacks, daemon_hub_report]
sources = files(
  'admin.c', 'anonymize.c', 'binding.c', 'doctor.c', 'evidence.c', 'history.c', 'hunt.c',
  'ingest.c', 'inventory.c', 'jobs.c', 'key.c', 'map.c', 'metrics.c', 'node.c', 'node_past.c',
  'node_select.c', 'pending_messages.c', 'readings.c',
  'report.c', 'retest.c', 'routes.c', 'stacks.c', 'status.c',
  'suspects.c', 'watch.c', 'web.c', 'why.c')

sources += custom_target('web_files', output: 'web_files.inc', capture: true,
  input: ['../web/index.html', '../web/icon.svg', '../web/page.css', '../web/pictures.css',
          '../web/chart.js', '../web/dom.js', '../web/hub.js', '../web/job.js',
          '../web/keys.js', '../web/lists.js', '../web/main.js', '../web/map.js',
          '../web/node.js', '../web/parts.js', '../web/ranks.js', '../web/stacks.js',
          '../web/waiting.js', '../web/inventory.js', '../web/report.js'],
  command: ['sh', files('embed.sh'), '@INPUT@'])
