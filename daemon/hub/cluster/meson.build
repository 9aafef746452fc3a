uses = [common_health]
needs = [cc.find_library('m')]
sources = files(
  'peers.c', 'series.c')
