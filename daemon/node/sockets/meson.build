uses = [daemon_node_causes]
sources = files('plugin_socket.c', 'step_events.c', 'user_socket.c')
