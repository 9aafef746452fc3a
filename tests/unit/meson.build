# Captures from real machines are kept outside the project; tests that need them skip without them.
data_dir = meson.project_source_root() / '..' / 'shared' / 'data'

unit_needs = [libraries, slurm_headers, dependency('cmocka')]
unit_support = static_library('unit_support', 'support.c', 'fake_node.c', 'simulation.c',
  c_args: '-DDATA_DIR="@0@"'.format(data_dir), dependencies: unit_needs)

launch_confirm = files(
  '../../spank/confinement.c', '../../spank/launch_confirm.c', '../../spank/plugin_file.c')

# What a test needs from a program's folder.
unit_extras = {
  'binding': files('binding_fixture.c'),
  'binding_survey': files('binding_fixture.c'),
  'confinement': launch_confirm,
  'delivery': files('delivery_simulation.c', '../../spank/user_output.c') + launch_confirm,
  'hang': files('random_programs.c'),
  'hang_monitor': files('fake_hub.c', '../bench/large_job.c'),
  'deferred_check': files('../../spank/deferred_check.c', '../../spank/user_output.c') + launch_confirm,
  'inventory': files('fake_hub.c'),
  'daily_report': files('fake_hub.c'),
  'incidents': files('fake_hub.c'),
  'kept_output': files('../../spank/kept_output.c'),
  'hub_client': files('fake_hub.c'),
  'link': files('fake_hub.c'),
  'notifier': files('fake_hub.c'),
  'requeue': files('../../spank/user_output.c') + launch_confirm,
  'retention': files('fake_hub.c'),
  'slow_monitor': files('fake_hub.c'),
  'step_cache': files('fake_hub.c'),
  'straggler': files('../bench/slow_jobs.c'),
  'suspects': files('../bench/month.c')}

hung_lookups = shared_module('hung_lookups', 'hung_lookups.c',
  dependencies: cc.find_library('dl', required: false), override_options: ['b_sanitize=none'])

# These wait for real processes by the real clock, so scripts/test never lowers their priority.
timed = ['amd', 'child', 'launch', 'lookup', 'mounts', 'credential_queue', 'file_cache', 'pidfd', 'script', 'site_scripts',
  'confinement', 'deferred_check', 'spawn', 'worker']

foreach subject : [
  'policy_drain', 'policy_admin', 'policy_return', 'policy_random', 'policy_outages',
  'suspects', 'outcome', 'policy_levels', 'policy_silence', 'policy_repair', 'retest',
  'bigphys', 'memory', 'fabric', 'shm', 'processes', 'file_cache', 'debounce', 'check',
  'memory_depth', 'gpu_rules', 'amd', 'peers', 'series', 'gpu_jobs', 'gpu_readings',
  'config', 'lists', 'text', 'finding', 'wire', 'binding', 'binding_survey', 'elf',
  'gpu_binding', 'framework_ranks', 'python_judge', 'python_progress',
  'blocks', 'mounts', 'expected', 'site_scripts', 'policy_mounts',
  'launch', 'script', 'stacks', 'python', 'child', 'spawn', 'stat', 'blocked', 'confinement',
  'notice', 'policy_quorum', 'policy_outage_log', 'truncate', 'lookup', 'pidfd', 'store_files',
  'spool', 'stall', 'worker', 'codec', 'snapshot', 'step_report', 'auth', 'auth_slurm', 'credential_queue', 'manual',
  'cli', 'delivery', 'hang', 'nccl_hang', 'hunt', 'verdict', 'klog', 'logrules', 'resources',
  'performance', 'cgroup', 'submit_options', 'straggler', 'sampled_page',
  'slow_causes', 'slow_blame', 'slow_monitor', 'step_cache',
  'training_crash', 'missing_peers', 'policy_slurm', 'slurmd_log',
  'hub_client', 'link', 'scrub', 'parts', 'incidents', 'kept_output', 'hang_monitor',
  'report', 'slurm_time', 'daily_report', 'deferred_check',
  'fuzz', 'identity', 'requeue', 'inventory', 'user_messages', 'rate_limit', 'notifier', 'retention',
]
  test(subject,
    executable('test_' + subject, 'test_' + subject + '.c', unit_extras.get(subject, []),
      c_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
      link_with: unit_support,
      dependencies: [unit_needs, subject == 'fuzz' ? fuzz_targets : []]),
    suite: subject in timed ? ['unit', 'timed'] : ['unit'],
    timeout: 600, protocol: 'tap', depends: hung_lookups,
    env: ['CMOCKA_MESSAGE_OUTPUT=TAP', 'UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1',
          'HUNG_LOOKUPS=' + hung_lookups.full_path()])
endforeach

# It replaces malloc, and the plugin's files find symbols in it with dlsym.
test('out_of_memory',
  executable('test_out_of_memory', 'test_out_of_memory.c',
    '../../spank/forward.c', '../../spank/launch_timeout.c', '../../spank/preload.c',
    launch_confirm,
    link_with: unit_support, export_dynamic: true,
    dependencies: [unit_needs, slurm_headers, cc.find_library('dl', required: false)]),
  suite: 'unsanitized', timeout: 600, protocol: 'tap', env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

# It runs the NCCL tracker in jobs of the stand-in NCCL.
nccl_job = executable('nccl-job', '../programs/nccl/job.c', '../programs/nccl/stand_in.c',
  dependencies: [dependency('threads'), cc.find_library('dl', required: false)],
  export_dynamic: true, override_options: ['b_sanitize=none'])
other_profiler = shared_module('other_profiler', 'other_profiler.c',
  override_options: ['b_sanitize=none'])
test('nccl_tracker',
  executable('test_nccl_tracker', 'test_nccl_tracker.c',
    c_args: ['-DNCCL_JOB="@0@"'.format(nccl_job.full_path()),
             '-DNCCL_TRACKER="@0@"'.format(nccl_tracker.full_path()),
             '-DOTHER_PROFILER="@0@"'.format(other_profiler.full_path())],
    link_with: unit_support, dependencies: unit_needs),
  suite: 'unit', timeout: 600, protocol: 'tap', depends: [nccl_job, nccl_tracker, other_profiler],
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP', 'UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1'])

# It runs Python with and without the tracker.
fake_torch = shared_module('fake_torch', 'fake_torch.c', c_args: '-DMODULE',
  link_with: shared_library('torch_python', 'fake_torch.c', override_options: ['b_sanitize=none']),
  override_options: ['b_sanitize=none'])
test('exception_hook', find_program('python3'),
  args: ['-B', files('test_exception_hook.py'), mpi_tracker, fake_torch], suite: 'unit', timeout: 600)

# The loader finds the stand-in NVML in this folder.
stand_in_nvml = shared_library('nvidia-ml', '../programs/nvml/stand_in.c', soversion: '1',
  override_options: ['b_sanitize=none'])
test('nvml',
  executable('test_nvml', 'test_nvml.c', link_with: unit_support, dependencies: unit_needs),
  suite: ['unit', 'timed'], timeout: 600, protocol: 'tap', depends: stand_in_nvml,
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP', 'UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1',
        'LD_LIBRARY_PATH=' + meson.current_build_dir()])

# It runs the checker that is meant for containers.
test('container',
  executable('test_container', 'test_container.c',
    c_args: '-DCHECKER="@0@"'.format(container_checker.full_path()),
    link_with: unit_support, dependencies: unit_needs),
  suite: ['unit', 'timed'], timeout: 600, protocol: 'tap', depends: container_checker,
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP', 'UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1'])
