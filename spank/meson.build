# Not linked with libslurm: the process that loads it supplies SPANK's functions.
shared_module('rollcall',
  'plugin.c', 'forward.c', 'options.c', 'local.c', 'remote.c', 'task.c', 'relay.c', 'voice.c',
  'allocator.c', 'doubt.c', 'roll.c',
  name_prefix: '',
  dependencies: [lean, slurm_headers, dependency('threads'), cc.find_library('dl', required: false)],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
              '-Wl,-z,nodelete'],
  link_depends: 'exports.map',
  install: true, install_dir: plugin_dir)
