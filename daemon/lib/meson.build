uses = [common_client]
needs = [dependency('libevent_core'), dependency('gnutls', version: '>= 3.6.13'),
         dependency('threads'), cc.find_library('rt', required: false)]
sources = files(
  'log.c', 'credential_queue.c', 'frame.c', 'service.c', 'systemd.c', 'tls_record.c',
  'tls_stream.c', 'worker.c')
