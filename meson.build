project('rollcall', 'c',
  version: '0.1.0',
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
slurm_headers = declare_dependency(
  compile_args: slurm_prefix == '' ? [] : ['-isystem', slurm_prefix / 'include'])

subdir('common')
subdir('spank')
subdir('daemon')
subdir('cli')
subdir('etc')
subdir('tests/bench')
if get_option('unit_tests')
  subdir('tests/unit')
endif
