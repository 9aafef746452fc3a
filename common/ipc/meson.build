uses = [common_finding]
sources = files(
  'message.c', 'rank_env.c', 'step.c')
