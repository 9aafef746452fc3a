uses = [daemon_hub_jobs]
needs = [cc.find_library('m')]
sources = files(
  'auto_hunt.c', 'chance.c', 'format.c', 'probing.c', 'search.c', 'slow_nodes.c',
  'suspect_search.c')
