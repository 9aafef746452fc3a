uses = [cli_lib, common_launch]
needs = [dependency('libelf')]
sources = files('cluster.c', 'doctor.c', 'plugin.c', 'slurm_conf.c', 'trackers.c')
