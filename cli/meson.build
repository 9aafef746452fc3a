uses = [cli_commands]

executable('rollcall', 'main.c', dependencies: uses, install: true, install_dir: bin_dir)

# `rollcall hunt` builds it with whichever MPI its user has loaded.
install_data('probe/probe.c', install_dir: libexec_dir)
