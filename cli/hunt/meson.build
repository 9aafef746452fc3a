uses = [common_finding]
needs = [cc.find_library('m')]
sources = files(
  'bandwidth.c', 'node_set.c', 'search.c', 'sweep.c', 'verdict.c')
