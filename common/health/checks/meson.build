uses = [common_health, common_klog]
sources = files(
  'bigphys.c', 'capacity.c', 'contexts.c', 'counters.c', 'ecc.c', 'ethernet.c', 'fabric.c',
  'files.c', 'fragmentation.c', 'gpu.c', 'gpu_driver.c',
  'hardware.c', 'hugepages.c', 'kernel_log.c', 'leak.c',
  'links.c', 'list.c', 'memlock.c', 'memory.c', 'mounts.c', 'overcommit.c', 'pressure.c',
  'processes.c', 'scripts.c', 'services.c', 'shm.c')
