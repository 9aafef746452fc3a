uses = [common_ipc]

# Trackers are loaded into users' programs, so they are never built with a sanitizer. Some bring their
# own C library: the flags keep out the symbols and relocations that glibc 2.17 or musl lacks.
tracker_core = files('core/core.c', 'core/objects.c', '../../common/ipc/rank_env.c')
tracker_link_args = ['-Wl,-Bsymbolic',
  cc.get_supported_link_arguments('-Wl,-z,nopack-relative-relocs', '-Wl,-z,nomark-plt')]
tracker_options = {
  'include_directories': includes, 'gnu_symbol_visibility': 'hidden',
  'c_args': ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-U_TIME_BITS',
    cc.get_supported_arguments('-fno-stack-protector', '-fno-plt', '-mno-outline-atomics',
      '-Wno-strict-prototypes', '-Wno-cast-function-type', '-Wno-deprecated-non-prototype')],
  'override_options': ['optimization=2', 'b_sanitize=none'],
  'install': true, 'install_dir': plugin_dir}

mpi_tracker = shared_library('rollcall-mpi', tracker_core, 'core/environment.c',
  'mpi/attach.c', 'mpi/comms.c', 'mpi/setup.c', 'mpi/wrappers.c', 'python/exceptions.c',
  link_args: tracker_link_args, kwargs: tracker_options)

# NCCL unloads its profiler with its last communicator, but the page lasts as long as the process.
nccl_tracker = shared_library('rollcall-nccl', tracker_core,
  'nccl/comms.c', 'nccl/events.c', 'nccl/exports.c',
  link_args: [tracker_link_args, '-Wl,-z,nodelete'], kwargs: tracker_options)
