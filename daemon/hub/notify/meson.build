uses = [common_proto, daemon_hub_policy]
sources = files(
  'notice.c')
