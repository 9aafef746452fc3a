uses = [common_base]
sources = files(
  'codes.c', 'finding.c', 'merge.c')
