common_includes = include_directories('.')

# What the plugin may use: it needs libc alone.
lean = declare_dependency(
  include_directories: common_includes,
  link_with: static_library('lean',
    'base/buf.c', 'base/child.c', 'base/hostlist.c', 'base/install.c', 'base/io.c',
    'base/lookup.c', 'base/pidfd.c', 'base/ranges.c', 'base/text.c', 'base/user.c',
    'finding/codes.c', 'finding/finding.c', 'finding/merge.c',
    'launch/binfmt.c', 'launch/elf.c', 'launch/launch.c', 'launch/loader.c', 'launch/program.c',
    'launch/build.c', 'launch/command.c', 'launch/forwarded.c', 'launch/lookup.c', 'launch/mpi.c',
    'launch/mpirun.c', 'launch/multiprog.c', 'launch/step.c', 'launch/wrapper.c',
    'launch/ldcache.c', 'launch/resolve.c', 'launch/script.c', 'launch/shell.c',
    'launch/blocked.c', 'launch/jobview.c', 'launch/waiters.c',
    'local/message.c', 'local/step.c',
    include_directories: common_includes, pic: true, gnu_symbol_visibility: 'hidden'))

common_needs = [lean, cc.find_library('m'), dependency('threads'),
  dependency('json-c'), dependency('libcurl'), dependency('libcrypto'),
  dependency('munge'), dependency('libconfuse'), dependency('hwloc', version: '>= 2.5')]

common = declare_dependency(
  dependencies: common_needs,
  link_with: static_library('common',
    'api/auth.c', 'api/call.c', 'api/json.c', 'api/munged.c', 'api/session.c',
    'binding/asked.c', 'binding/binding.c', 'binding/family.c', 'binding/layout.c',
    'binding/machine.c', 'binding/numa.c', 'binding/seating.c', 'binding/sharing.c',
    'binding/allocation.c', 'binding/members.c', 'binding/survey.c', 'binding/turnover.c',
    'config/blocks.c', 'config/expected.c',
    'config/keys.c', 'config/modules.c', 'config/parse.c',
    'crash/cpu.c', 'crash/death.c', 'crash/kills.c', 'crash/oom.c',
    'hang/activity.c', 'hang/course.c', 'hang/graph.c', 'hang/judge.c', 'hang/picture.c', 'hang/reading.c',
    'hang/observation.c', 'hang/transport.c', 'job/conclusion.c', 'hang/waits.c', 'hang/words.c', 'hang/world.c',
    'health/bigphys.c', 'health/check.c', 'health/ecc.c', 'health/fabric.c', 'health/leftovers.c',
    'health/kmsg.c', 'health/logbook.c', 'health/logclass.c',
    'health/meminfo.c', 'health/memory.c', 'health/processes.c', 'health/procfile.c',
    'health/shm.c', 'health/standing.c', 'health/tree.c',
    'health/files.c', 'health/hardware.c', 'health/links.c', 'health/mountinfo.c', 'health/mounts.c',
    'health/probe.c', 'health/script_run.c', 'health/scripts.c', 'health/services.c', 'health/site.c',
    'health/capacity.c', 'health/fragmentation.c', 'health/hugepages.c', 'health/leak.c',
    'health/numa.c', 'health/overcommit.c', 'health/pressure.c', 'health/gauge.c',
    'health/contexts.c', 'health/counters.c', 'health/ethernet.c', 'health/memlock.c',
    'health/peers.c', 'health/ports.c', 'health/series.c', 'health/traits.c',
    'hunt/field.c', 'hunt/pace.c', 'hunt/search.c', 'hunt/sweep.c', 'hunt/verdict.c',
    'job/absence.c', 'job/builds.c', 'job/name.c', 'job/part.c', 'job/resources.c', 'job/verdict.c',
    'notice/notice.c',
    'policy/blame.c', 'policy/cluster.c', 'policy/decide.c', 'policy/hold.c', 'policy/quota.c',
    'policy/levels.c', 'policy/repair.c', 'policy/silence.c',
    'policy/mounts.c', 'policy/times.c',
    'stacks/odd.c', 'stacks/render.c', 'stacks/runs.c', 'stacks/tree.c',
    'suspects/chance.c', 'suspects/outcome.c', 'suspects/probing.c', 'suspects/search.c',
    'suspects/words.c',
    dependencies: common_needs))
