uses = [daemon_hub_drain]
sources = files(
  'delivery.c', 'notice.c', 'notifier.c', 'outage_log.c')
