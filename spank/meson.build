uses = [common_launch]
needs = [slurm_headers, dependency('threads'), cc.find_library('dl', required: false)]

# Not linked with libslurm: the process that loads it supplies SPANK's functions.
shared_module('rollcall',
  'daemon_client.c', 'forward.c', 'launch_confirm.c', 'launch_timeout.c', 'nested.c', 'options.c',
  'plugin.c', 'preload.c', 'salloc.c', 'slurm_options.c', 'srun.c', 'stepd.c', 'task.c',
  'user_output.c',
  name_prefix: '', name_suffix: 'so.' + slurm_release,
  dependencies: [uses, needs],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
              '-Wl,-z,nodelete', '-Wl,-z,lazy'],
  link_depends: 'exports.map',
  install: true, install_dir: plugin_dir, install_tag: 'plugin')

# `meson install --tags plugin` adds a plugin for another release, and leaves this link alone.
install_symlink('rollcall.so', pointing_to: 'rollcall.so.' + slurm_release,
  install_dir: plugin_dir, install_tag: 'runtime')
