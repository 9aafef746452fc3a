uses = [daemon_hub_cluster]
sources = files(
  'controller.c', 'failure_notices.c', 'retests.c', 'script_queries.c')
