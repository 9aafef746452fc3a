uses = [common_procfs, common_proto, common_config]
needs = [cc.find_library('m'), dependency('threads')]
sources = files(
  'adapter.c', 'bigphys.c', 'capacity.c', 'check.c', 'contexts.c', 'counters.c', 'debounce.c',
  'ecc.c', 'ethernet.c', 'fabric.c', 'files.c', 'fragmentation.c', 'gauge.c', 'hardware.c',
  'hugepages.c', 'inventory.c', 'klog_summary.c', 'kmsg.c', 'leak.c', 'leftovers.c', 'links.c',
  'logclass.c', 'logrules_gpu.c', 'logrules_network.c', 'logrules_platform.c', 'logrules_storage.c',
  'memlock.c', 'memory.c', 'mounts.c', 'overcommit.c', 'ports.c', 'pressure.c', 'probe.c',
  'processes.c', 'script_run.c', 'scripts.c', 'services.c', 'shm.c', 'site.c', 'slurmd_log.c',
  'tree.c', 'truncate.c')
