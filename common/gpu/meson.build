uses = [common_procfs]
sources = files('amdgpu.c', 'facts.c', 'kfd.c')
