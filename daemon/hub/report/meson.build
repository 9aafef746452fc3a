uses = [daemon_hub_notify, daemon_hub_suspects]
sources = files(
  'compute.c', 'daily.c', 'downtime.c', 'task.c', 'waiting.c')
