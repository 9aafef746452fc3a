# Nothing is installed under /etc, so a site's own config is never overwritten.
example_dir = get_option('datadir') / 'rollcall'
doc_dir = get_option('datadir') / 'doc' / 'rollcall'
paths = {
  'SBIN_DIR': get_option('prefix') / sbin_dir,
  'PLUGIN_DIR': get_option('prefix') / plugin_dir,
  'DOC_DIR': get_option('prefix') / doc_dir,
}

install_data('rollcall.conf.example', install_dir: example_dir)
configure_file(input: 'plugstack.conf.example.in', output: '@BASENAME@', configuration: paths,
  install_dir: example_dir)
install_subdir('../docs', strip_directory: true, install_dir: doc_dir)

# systemd looks here under the prefixes /usr and /usr/local.
foreach unit : ['rollcalld.service', 'rollcall-hub.service']
  configure_file(input: unit + '.in', output: unit, configuration: paths,
    install_dir: 'lib' / 'systemd' / 'system')
endforeach
