uses = [common_delivery, daemon_hub_core, daemon_hub_hang, daemon_hub_policy]
needs = [dependency('sqlite3', version: '>= 3.35')]
sources = files(
  'actions.c', 'allocations.c', 'backup.c', 'db.c', 'hangs.c', 'hits.c', 'identity.c',
  'incidents.c', 'inventory.c', 'messages.c', 'nodes.c', 'outbox.c', 'outcomes.c', 'recent_jobs.c', 'report_rows.c',
 
  'requeues.c', 'retention.c', 'schema.c', 'steps.c', 'store.c', 'store_files.c', 'store_monitor.c',
  'successes.c')
