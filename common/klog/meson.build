uses = [common_config, common_proto]
sources = files(
  'classify.c', 'excerpt.c', 'kmsg.c', 'rules_context.c', 'rules_gpu.c', 'rules_network.c',
  'rules_platform.c', 'rules_storage.c', 'scrub.c', 'summary.c')
