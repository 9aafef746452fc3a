executable('rollcall',
  'admin.c', 'arena.c', 'hunt.c', 'runner.c', 'sweep.c',
  'binding.c', 'check.c', 'gate.c',
  'doctor.c', 'doctor_hub.c', 'doctor_plugin.c', 'doctor_slurm.c',
  'history.c', 'hub.c', 'main.c', 'node.c', 'preflight.c', 'status.c',
  'stacks.c', 'table.c', 'untold.c', 'watch.c', 'web.c', 'why.c',
  'suspects.c',
  dependencies: [common, dependency('libelf')], install: true, install_dir: bin_dir)

# `rollcall hunt` builds it with whichever MPI its user has loaded.
install_data('probe/probe.c', install_dir: libexec_dir)
