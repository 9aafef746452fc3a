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

# The loaders that an image for this architecture may have. With none, containers get no tracker.
loaders = {
  'x86_64': ['/lib64/ld-linux-x86-64.so.2', '/lib/ld-musl-x86_64.so.1'],
  'aarch64': ['/lib/ld-linux-aarch64.so.1', '/lib/ld-musl-aarch64.so.1'],
  'ppc64': ['/lib64/ld64.so.2', '/lib/ld-musl-powerpc64le.so.1'],
}.get(host_machine.cpu_family(), ['', ''])
loader_names = {'GLIBC_LOADER': loaders[0], 'MUSL_LOADER': loaders[1]}
configure_file(output: 'loaders.h', configuration: {
  'GLIBC_LOADER': '"@0@"'.format(loaders[0]), 'MUSL_LOADER': '"@0@"'.format(loaders[1])})
configure_file(input: 'containers/apptainer-env.sh.in', output: '@BASENAME@',
  configuration: loader_names, install_dir: plugin_dir, install_tag: 'runtime')
configure_file(input: 'containers/enroot-hook.sh.in', output: '@BASENAME@',
  configuration: loader_names, install_dir: plugin_dir, install_tag: 'runtime',
  install_mode: 'rwxr-xr-x')

mpi_tracker = shared_library('rollcall-mpi', tracker_core, 'core/environment.c',
  'containers/apptainer.c', 'containers/charliecloud.c', 'containers/runtimes.c',
  'mpi/attach.c', 'mpi/comms.c', 'mpi/setup.c', 'mpi/wrappers.c', 'python/exceptions.c',
  link_args: tracker_link_args, kwargs: tracker_options)

# NCCL unloads its profiler with its last communicator, but the page lasts as long as the process.
nccl_tracker = shared_library('rollcall-nccl', tracker_core,
  'nccl/comms.c', 'nccl/events.c', 'nccl/exports.c',
  link_args: [tracker_link_args, '-Wl,-z,nodelete'], kwargs: tracker_options)
