# Not linked with libslurm: the process that loads it supplies SPANK's functions.
shared_module('rollcall',
  'plugin.c', 'forward.c', 'options.c', 'local.c', 'remote.c', 'task.c', 'relay.c', 'voice.c',
  'allocator.c', 'doubt.c', 'preload.c', 'roll.c',
  'nested.c', 'slurm_options.c',
  name_prefix: '', name_suffix: 'so.' + slurm_release,
  dependencies: [lean, slurm_headers, dependency('threads'), cc.find_library('dl', required: false)],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
              '-Wl,-z,nodelete', '-Wl,-z,lazy'],
  link_depends: 'exports.map',
  install: true, install_dir: plugin_dir, install_tag: 'plugin')

# `meson install --tags plugin` adds a plugin for another release, and leaves this link alone.
install_symlink('rollcall.so', pointing_to: 'rollcall.so.' + slurm_release,
  install_dir: plugin_dir, install_tag: 'runtime')

# It is loaded into users' programs, so it is never built with a sanitizer. Some bring their own C
# library: the flags keep out the symbols and relocations that glibc 2.17 or musl lacks.
shared_library('rollcall-mpi',
  'tracker/attach.c', 'tracker/comms.c', 'tracker/environment.c', 'tracker/objects.c',
  'tracker/setup.c', 'tracker/wrappers.c',
  include_directories: common_includes, gnu_symbol_visibility: 'hidden',
  c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-U_TIME_BITS',
    cc.get_supported_arguments('-fno-stack-protector', '-fno-plt', '-mno-outline-atomics',
      '-Wno-strict-prototypes', '-Wno-cast-function-type', '-Wno-deprecated-non-prototype')],
  link_args: ['-Wl,-Bsymbolic',
    cc.get_supported_link_arguments('-Wl,-z,nopack-relative-relocs', '-Wl,-z,nomark-plt')],
  override_options: ['optimization=2', 'b_sanitize=none'],
  install: true, install_dir: plugin_dir)
