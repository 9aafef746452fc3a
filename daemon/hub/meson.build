uses = [daemon_hub_api]

# Among 10,000 connections, glibc's allocator takes a third of the hub's time. Sanitizers bring
# their own.
allocator = get_option('b_sanitize') == 'none' ? [dependency('jemalloc')] : []

executable('rollcall-hub', 'main.c', dependencies: [allocator, uses], install: true,
  install_dir: sbin_dir)
