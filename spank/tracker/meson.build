uses = [common_ipc]

# It is loaded into users' programs, so it is never built with a sanitizer. Some bring their own C
# library: the flags keep out the symbols and relocations that glibc 2.17 or musl lacks.
shared_library('rollcall-mpi',
  'core/core.c', 'core/environment.c', 'core/objects.c',
  'mpi/attach.c', 'mpi/comms.c', 'mpi/setup.c', 'mpi/wrappers.c',
  'python/exceptions.c', '../../common/ipc/rank_env.c',
  include_directories: includes, gnu_symbol_visibility: 'hidden',
  c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-U_TIME_BITS',
    cc.get_supported_arguments('-fno-stack-protector', '-fno-plt', '-mno-outline-atomics',
      '-Wno-strict-prototypes', '-Wno-cast-function-type', '-Wno-deprecated-non-prototype')],
  link_args: ['-Wl,-Bsymbolic',
    cc.get_supported_link_arguments('-Wl,-z,nopack-relative-relocs', '-Wl,-z,nomark-plt')],
  override_options: ['optimization=2', 'b_sanitize=none'],
  install: true, install_dir: plugin_dir)
