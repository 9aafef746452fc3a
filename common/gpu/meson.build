uses = [common_procfs]
needs = [dependency('threads'), cc.find_library('dl', required: false)]
sources = files('amdgpu.c', 'bus.c', 'facts.c', 'helper.c', 'numbering.c', 'nvml.c',
  'overdue.c', 'reader.c', 'kfd.c')
