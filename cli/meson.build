uses = [common_client, common_health, common_job, common_launch, common_stacks, cli_hunt]
needs = [dependency('libelf')]

executable('rollcall',
  'admin.c', 'allocation.c', 'binding.c', 'check.c', 'doctor.c', 'doctor_hub.c', 'doctor_plugin.c',
  'doctor_slurm.c', 'gate.c', 'history.c', 'hub.c', 'hunt.c', 'main.c', 'node.c', 'preflight.c',
  'runner.c', 'stacks.c', 'status.c', 'suspects.c', 'sweep.c', 'table.c', 'untold.c', 'watch.c',
  'web.c', 'why.c',
  dependencies: [uses, needs], install: true, install_dir: bin_dir)

# `rollcall hunt` builds it with whichever MPI its user has loaded.
install_data('probe/probe.c', install_dir: libexec_dir)
