uses = [common_proto, common_config]
needs = [dependency('libcurl'), dependency('libssl'), dependency('munge'), dependency('threads')]
sources = files(
  'auth.c', 'base64.c', 'call.c', 'credential.c', 'key_proof.c', 'sack.c',
  'slurm_credential.c', 'slurm_key.c')
