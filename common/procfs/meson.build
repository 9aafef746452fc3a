uses = [common_base]
sources = files(
  'cgroup.c', 'file_cache.c', 'pidns.c',
  'meminfo.c', 'mountinfo.c', 'numa.c', 'ports.c', 'processes.c', 'pidfd.c', 'procfile.c', 'stat.c',
  'sockets.c', 'sysfs.c', 'tree_usage.c')
