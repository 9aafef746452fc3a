uses = [daemon_node_ranks]
sources = files('cause_facts.c', 'cause_history.c', 'cause_rules.c', 'cause_watch.c', 'cause_worker.c')
