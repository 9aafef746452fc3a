project('rollcall', 'c',
  version: '0.2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')

slurm_prefix = get_option('slurm_prefix')
bin_dir = get_option('bindir')
sbin_dir = get_option('sbindir')
libexec_dir = get_option('libexecdir') / 'rollcall'
plugin_dir = 'lib' / 'rollcall'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DVERSION="@0@"'.format(meson.project_version()),
  '-DPREFIX="@0@"'.format(get_option('prefix')),
  '-DBIN_DIR="@0@"'.format(bin_dir),
  '-DSBIN_DIR="@0@"'.format(sbin_dir),
  '-DLIBEXEC_DIR="@0@"'.format(libexec_dir),
  '-DPLUGIN_DIR="@0@"'.format(plugin_dir),
  '-DSLURM_CONF_DIR="@0@"'.format(get_option('slurm_conf_dir')),
  '-DSLURM_BIN_DIR="@0@"'.format((slurm_prefix == '' ? '/usr' : slurm_prefix) / 'bin'),
  cc.get_supported_arguments(
    '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wformat=2', '-Wvla',
    '-Wno-format-nonliteral', '-Wno-missing-field-initializers', '-Wno-format-truncation',
    '-fstack-protector-strong', '-ffunction-sections', '-fdata-sections'),
  language: 'c')
add_project_link_arguments('-Wl,--gc-sections', '-Wl,-z,relro', language: 'c')

slurm_lib_dirs = slurm_prefix == '' ? [] : [slurm_prefix / 'lib', slurm_prefix / 'lib64']
# Else the compiler would go on to the system's headers, which may be another release's.
if slurm_prefix != '' and not import('fs').is_file(slurm_prefix / 'include/slurm/spank.h')
  error('slurm_prefix is @0@, which has no include/slurm/spank.h'.format(slurm_prefix))
endif
slurm_headers = declare_dependency(
  compile_args: slurm_prefix in ['', '/usr'] ? [] : ['-isystem', slurm_prefix / 'include'])

# Slurm loads a plugin only if it was built for the same release.
slurm_number = cc.compute_int('SLURM_VERSION_NUMBER', prefix: '#include <slurm/spank.h>',
  dependencies: slurm_headers)
slurm_month = slurm_number / 256 % 256
slurm_release = '@0@.@1@@2@'.format(slurm_number / 65536, slurm_month < 10 ? '0' : '', slurm_month)
if slurm_release.version_compare('< 22.05')
  error('This is Slurm @0@, and Rollcall needs 22.05 or later'.format(slurm_release))
endif
summary({'Slurm release': slurm_release, 'Config': get_option('slurm_conf_dir') / 'rollcall.conf',
  'Plugin': get_option('prefix') / plugin_dir / 'rollcall.so'})

# Each folder's meson.build sets `uses` (other folders), `needs` (outside libraries) and `sources`.
# A folder becomes a static library, in a variable named after its path, such as common_base. It can
# use only the folders before it, so there is no cycle, and the build fails if it includes a header
# from one that it does not use. A folder with a program builds that itself, and sets no sources.
folders = [
  'common/base',
  'common/finding',
  'common/ipc',
  'common/procfs',
  'common/gpu',
  'common/proto',
  'common/binding',
  'common/config',
  'common/client',
  'common/klog',
  'common/health',
  'common/health/checks',
  'common/job',
  'common/delivery',
  'common/launch',
  'common/stacks',
  'spank',
  'spank/tracker',
  'daemon/hub/policy',
  'daemon/hub/hang',
  'daemon/lib',
  'daemon/hub/core',
  'daemon/hub/db',
  'daemon/hub/http',
  'daemon/hub/slurm',
  'daemon/hub/cluster',
  'daemon/hub/drain',
  'daemon/hub/jobs',
  'daemon/hub/notify',
  'daemon/hub/suspects',
  'daemon/hub/report',
  'daemon/hub/api',
  'daemon/hub',
  'daemon/node/context',
  'daemon/node/hub_client',
  'daemon/node/health',
  'daemon/node/steps',
  'daemon/node/placement',
  'daemon/node/ranks',
  'daemon/node/causes',
  'daemon/node/sockets',
  'daemon/node',
  'daemon/slurm-helper',
  'daemon/stacks-helper/python',
  'daemon/stacks-helper',
  'cli/lib',
  'cli/hunt',
  'cli/doctor',
  'cli/commands',
  'cli',
]

includes = include_directories('common', 'daemon', '.')
libraries = []
layers = []
foreach folder : folders
  uses = []
  needs = []
  sources = []
  subdir(folder)
  allowed = [folder]
  foreach used : uses
    foreach name : used.get_variable('folders').split(',')
      allowed += name in allowed ? [] : [name]
    endforeach
  endforeach
  layers += folder + ':' + ','.join(allowed)
  if sources.length() > 0
    library = declare_dependency(
      link_with: static_library(folder.underscorify(), sources, dependencies: [uses, needs],
        include_directories: includes, pic: true, gnu_symbol_visibility: 'hidden'),
      include_directories: includes, dependencies: [uses, needs],
      variables: {'folders': ','.join(allowed)})
    set_variable(folder.underscorify(), library)
    libraries += library
  endif
endforeach
custom_target('layers', output: 'layers.checked', capture: true, build_by_default: true,
  build_always_stale: true,
  command: [find_program('scripts/lib/check_layers.py'), meson.project_source_root(), layers])

subdir('etc')
subdir('tests/bench')
subdir('tests/fuzz')
if get_option('unit_tests')
  subdir('tests/unit')
endif
