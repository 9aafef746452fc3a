uses = [common_job]
sources = files('receiver.c', 'sender.c')
