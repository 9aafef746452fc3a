uses = [common_binding]
needs = [dependency('libdw'), dependency('libelf'), cc.find_library('dl', required: false)]

executable('rollcall-stacks',
  'capture.c', 'main.c', 'objects.c', 'unwind.c',
  dependencies: [uses, needs], install: true, install_dir: libexec_dir)
