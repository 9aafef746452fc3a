uses = [cli_lib, common_launch]
needs = [cc.find_library('m')]
sources = files(
  'allocation.c', 'bandwidth.c', 'node_set.c', 'runner.c', 'search.c', 'sweep.c', 'verdict.c')
