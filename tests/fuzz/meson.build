# The daemons' own objects. From an archive, the linker leaves out their main().
fuzz_daemons = [
  static_library('fuzz_node', objects: node_daemon.extract_all_objects(recursive: false))]

fuzz_targets = declare_dependency(
  sources: files('fuzz.c', 'hub.c', 'node.c', 'programs.c', 'python.c', 'texts.c'),
  link_with: fuzz_daemons,
  link_args: '-Wl,--wrap=worker_run,--wrap=worker_call,--wrap=child_run,--wrap=kill,' +
             '--wrap=process_signal',
  dependencies: [libraries, dependency('libevent_core'), dependency('libmicrohttpd'),
                 dependency('sqlite3')])

# Only scripts/fuzz builds it, with clang.
executable('fuzzer', 'driver.c', dependencies: fuzz_targets, link_args: '-fsanitize=fuzzer',
  build_by_default: false)
