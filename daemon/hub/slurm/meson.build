uses = [daemon_hub_core]
sources = files(
  'commands.c', 'helper.c', 'job_lookup.c', 'view.c')
