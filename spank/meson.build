uses = [common_launch]
needs = [slurm_headers, dependency('threads'), cc.find_library('dl', required: false)]

# Not linked with libslurm: the process that loads it supplies SPANK's functions.
shared_module('rollcall',
  'confinement.c', 'daemon_client.c', 'deferred_check.c', 'forward.c', 'launch_confirm.c',
  'launch_timeout.c', 'nested.c', 'options.c', 'plugin.c', 'plugin_file.c', 'preload.c', 'salloc.c', 'srun.c',
  'stepd.c', 'task.c', 'failed_steps.c', 'kept_output.c', 'user_output.c',
  name_prefix: '', name_suffix: 'so.' + slurm_release,
  dependencies: [uses, needs],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
              '-Wl,-z,nodelete', '-Wl,-z,lazy'],
  link_depends: 'exports.map',
  install: true, install_dir: plugin_dir, install_tag: 'plugin')

# It runs inside users' containers, so it is linked statically, which the sanitizers do not allow.
container_checker = executable('rollcall-check', 'container_checker.c', dependencies: uses,
  link_args: get_option('b_sanitize') == 'none' ? ['-static'] : [],
  install: true, install_dir: plugin_dir, install_tag: 'runtime')

# `meson install --tags plugin` adds a plugin for another release, and leaves this link alone.
install_symlink('rollcall.so', pointing_to: 'rollcall.so.' + slurm_release,
  install_dir: plugin_dir, install_tag: 'runtime')
