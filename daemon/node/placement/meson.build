uses = [daemon_node_steps]
sources = files('placement.c', 'survey_worker.c')
