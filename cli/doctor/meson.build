uses = [cli_lib, common_launch]
needs = [dependency('libelf')]
sources = files('cluster.c', 'credentials.c', 'doctor.c', 'plugin.c', 'slurm_conf.c', 'trackers.c')
