uses = [daemon_hub_cluster]
sources = files(
  'controller.c', 'script_queries.c')
