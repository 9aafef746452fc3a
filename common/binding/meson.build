uses = [common_gpu, common_procfs, common_proto]
needs = [dependency('hwloc', version: '>= 2.5')]
sources = files(
  'allocation.c', 'asked.c', 'binding.c', 'cpu_matching.c', 'framework_ranks.c',
  'gpu_binding.c', 'gpu_survey.c', 'gpu_use.c', 'layout.c',
  'machine.c', 'members.c', 'numa.c', 'process_tree.c', 'sharing.c', 'spawned_ranks.c', 'survey.c',
  'turnover.c')
