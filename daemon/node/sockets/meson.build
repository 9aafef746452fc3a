uses = [daemon_node_ranks]
sources = files('plugin_socket.c', 'step_events.c', 'user_socket.c')
