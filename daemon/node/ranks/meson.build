uses = [common_health]
sources = files(
  'page_reader.c', 'process_state.c', 'transport.c')
