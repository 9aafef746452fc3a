uses = [daemon_hub_cluster]
sources = files(
  'controller.c', 'failure_notices.c', 'retest_run.c', 'retests.c', 'salloc_notices.c',
  'script_queries.c')
