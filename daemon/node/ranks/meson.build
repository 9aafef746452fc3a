uses = [common_stacks, daemon_node_placement]
sources = files(
  'framework_entries.c', 'rank_discovery.c', 'rendezvous_facts.c', 'rendezvous_watch.c',
  'python_place.c', 'python_poll.c', 'python_process.c', 'python_progress.c',
  'nccl_reader.c', 'page_finder.c', 'page_kinds.c', 'page_reader.c', 'process_state.c', 'rank_poll.c',
  'rank_table.c', 'sampled_page.c', 'snapshot.c', 'stacks.c', 'stall.c', 'transport.c',
  'stacks_runner.c', 'wait_counts.c', 'wait_sampler.c')
