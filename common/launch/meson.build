uses = [common_ipc, common_procfs]
sources = files(
  'binfmt.c', 'blocked.c', 'build.c', 'cached_path.c', 'command.c', 'container.c', 'elf.c', 'forwarded.c',
  'gpu_request.c', 'jobview.c', 'launch.c',
  'ldcache.c', 'loader.c', 'lookup.c', 'mpi.c', 'mpirun.c', 'multiprog.c', 'program.c', 'resolve.c',
  'script.c', 'shell.c', 'slurm_lines.c', 'submit_options.c',
  'step.c', 'waiters.c', 'wrapper.c')
