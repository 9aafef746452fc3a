uses = [common_client]
sources = files('command.c', 'hub.c', 'show.c', 'show_actions.c', 'show_nodes.c', 'table.c')
