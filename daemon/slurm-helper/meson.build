uses = [common_proto]
needs = [slurm_headers, cc.find_library('slurm', dirs: slurm_lib_dirs)]

executable('rollcall-slurm',
  'main.c', 'query.c', 'requeue.c', 'retest.c', 'test_job.c', 'update.c',
  dependencies: [uses, needs],
  install_rpath: ':'.join(slurm_lib_dirs), install: true, install_dir: libexec_dir)
