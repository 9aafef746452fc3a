uses = [common_procfs]
sources = files('facts.c')
