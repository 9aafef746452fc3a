uses = [common_proto, common_config]
needs = [dependency('libcurl'), dependency('libssl'), dependency('munge'), dependency('threads')]
sources = files(
  'auth.c', 'call.c', 'munged.c')
