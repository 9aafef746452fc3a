uses = [common_health, common_job, daemon_hub_db, daemon_hub_http, daemon_hub_slurm]
needs = [cc.find_library('m')]
sources = files(
  'hit_list.c', 'incident_log.c', 'inventory.c', 'inventory_survey.c', 'liveness.c', 'node_query.c',
  'node_session.c', 'node_table.c', 'outliers.c', 'peers.c', 'series.c', 'text_pool.c',
  'timeseries.c', 'topology.c')
