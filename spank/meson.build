# Not linked with libslurm: the process that loads it supplies SPANK's functions.
shared_module('rollcall',
  'plugin.c', 'forward.c', 'options.c', 'local.c', 'remote.c', 'task.c', 'relay.c', 'voice.c',
  'allocator.c', 'doubt.c', 'preload.c', 'roll.c',
  name_prefix: '', name_suffix: 'so.' + slurm_release,
  dependencies: [lean, slurm_headers, dependency('threads'), cc.find_library('dl', required: false)],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
              '-Wl,-z,nodelete', '-Wl,-z,lazy'],
  link_depends: 'exports.map',
  install: true, install_dir: plugin_dir, install_tag: 'plugin')

# `meson install --tags plugin` adds a plugin for another release, and leaves this link alone.
install_symlink('rollcall.so', pointing_to: 'rollcall.so.' + slurm_release,
  install_dir: plugin_dir, install_tag: 'runtime')

# It is loaded into users' programs, so it is never built with a sanitizer.
shared_library('rollcall-mpi',
  'tracker/bystander.c', 'tracker/comms.c', 'tracker/link.c', 'tracker/setup.c',
  'tracker/wrappers.c',
  include_directories: common_includes, gnu_symbol_visibility: 'hidden',
  c_args: cc.get_supported_arguments('-fno-stack-protector', '-fno-plt', '-Wno-strict-prototypes',
    '-Wno-cast-function-type', '-Wno-deprecated-non-prototype'),
  override_options: ['optimization=2', 'b_sanitize=none'],
  dependencies: cc.find_library('dl', required: false),
  install: true, install_dir: plugin_dir)
