uses = [common_binding, daemon_lib]
sources = files('context.c')
