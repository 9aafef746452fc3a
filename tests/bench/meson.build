executable('judge-time', 'judge_time.c', dependencies: common)
executable('hang-time', 'hang_time.c', dependencies: common)
executable('pass-loop', 'pass_loop.c', dependencies: common)
executable('suspects-score', 'suspects_score.c', 'month.c', dependencies: common)
executable('fleet', 'fleet.c', 'fleet_link.c', hub_client, link_with: munged_queue,
  dependencies: [common, dependency('libevent_core')])
