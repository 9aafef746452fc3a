# Nothing is installed under /etc, so a site's own config is never overwritten.
example_dir = get_option('datadir') / 'rollcall'
doc_dir = get_option('datadir') / 'doc' / 'rollcall'
paths = {
  'SBIN_DIR': get_option('prefix') / sbin_dir,
  'PLUGIN_DIR': get_option('prefix') / plugin_dir,
  'DOC_DIR': get_option('prefix') / doc_dir,
}

install_data('rollcall.conf.example', install_dir: example_dir)
install_data('prometheus-rules.yml', 'grafana-dashboard.json', install_dir: example_dir)
configure_file(input: 'plugstack.conf.example.in', output: '@BASENAME@', configuration: paths,
  install_dir: example_dir)
install_subdir('../docs', strip_directory: true, install_dir: doc_dir)
install_data('../CHANGELOG.md', install_dir: doc_dir)

foreach unit : ['rollcalld.service', 'rollcall-hub.service']
  configure_file(input: unit + '.in', output: unit, configuration: paths,
    install_dir: get_option('systemd_unit_dir'))
endforeach

install_data('completion.bash', rename: 'rollcall',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions')

# The man pages are made from the manual.
scdoc = find_program('scdoc', required: get_option('man'), native: true)
if scdoc.found()
  manpage = find_program('../scripts/lib/manpage.py')
  foreach page : ['rollcall.1', 'rollcall.conf.5', 'rollcalld.8', 'rollcall-hub.8']
    custom_target(page, output: page, capture: true,
      command: [manpage, scdoc, page, meson.project_version(), paths['DOC_DIR']],
      depend_files: files('../docs/commands.md', '../docs/configuration.md'),
      install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
  endforeach
endif

# Slurm gives its scripts no PATH.
bin_from_libexec = '..'
foreach part : (libexec_dir.split('/'))
  bin_from_libexec = part == 'rollcall' ? bin_from_libexec : bin_from_libexec / '..'
endforeach
foreach script : ['health-check', 'epilog']
  configure_file(input: script + '.in', output: script,
    configuration: {'BIN_FROM_LIBEXEC': bin_from_libexec / bin_dir},
    install_dir: libexec_dir, install_mode: 'rwxr-xr-x')
endforeach
