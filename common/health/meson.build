uses = [common_procfs, common_gpu, common_proto, common_config]
needs = [dependency('threads')]
sources = files(
  'adapter.c', 'amd_rules.c', 'amd_tracker.c', 'check.c', 'debounce.c', 'gauge.c', 'gpu_finding.c',
  'gpu_leftover.c', 'gpu_measure.c', 'gpu_pcie.c', 'inventory.c', 'nvidia_rules.c', 'part_list.c',
  'parts.c', 'probe.c', 'script_run.c', 'site.c', 'smbios.c', 'tree.c', 'truncate.c', 'users.c',
  'wait_channel.c')
