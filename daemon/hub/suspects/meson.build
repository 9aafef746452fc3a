uses = [common_job, daemon_hub_policy]
needs = [cc.find_library('m')]
sources = files(
  'chance.c', 'format.c', 'outcome.c', 'probing.c', 'search.c')
