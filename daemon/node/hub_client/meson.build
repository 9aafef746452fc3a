uses = [daemon_node_context]
sources = files(
  'hub_address.c', 'hub_certificate.c', 'hub_connection.c', 'hub_request.c', 'spool.c', 'uplink.c')
