uses = [daemon_hub_core]
needs = [dependency('libmicrohttpd', version: '>= 0.9.74')]
sources = files(
  'accept_queue.c', 'auth.c', 'certificate.c', 'connections.c', 'link_server.c', 'rate_limit.c',
  'replay_cache.c', 'request.c', 'server.c', 'ticket.c', 'token.c')
