uses = [daemon_node_steps]
sources = files('gpu_watch.c', 'placement.c', 'survey_worker.c')
