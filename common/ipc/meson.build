uses = [common_finding]
sources = files(
  'message.c', 'step.c')
