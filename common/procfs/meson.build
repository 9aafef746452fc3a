uses = [common_base]
sources = files(
  'meminfo.c', 'mountinfo.c', 'numa.c', 'procfile.c', 'stat.c')
