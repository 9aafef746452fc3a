uses = [common_client]
needs = [dependency('libevent_core'), dependency('threads'), cc.find_library('rt', required: false)]
sources = files(
  'log.c', 'credential_queue.c', 'service.c', 'systemd.c', 'worker.c')
