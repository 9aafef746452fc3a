uses = [daemon_lib]
sources = files(
  'privacy.c', 'service.c')
