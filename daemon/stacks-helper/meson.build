uses = [common_binding, daemon_stacks_helper_python]
needs = [dependency('libdw'), dependency('libelf'), cc.find_library('dl', required: false)]

executable('rollcall-stacks',
  'capture.c', 'main.c', 'objects.c', 'privileges.c', 'python_capture.c', 'python_rows.c',
  'stack_rows.c', 'unwind.c',
  dependencies: [uses, needs], install: true, install_dir: libexec_dir)
