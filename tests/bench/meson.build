executable('judge-time', 'judge_time.c', dependencies: libraries)
executable('hang-time', 'hang_time.c', dependencies: libraries)
executable('nccl-time', 'nccl_time.c', dependencies: cc.find_library('dl', required: false))
executable('pass-loop', 'pass_loop.c', dependencies: libraries)
executable('suspects-score', 'suspects_score.c', 'month.c', dependencies: libraries)
executable('fleet', 'fleet.c', 'fleet_link.c', 'fleet_ranks.c', 'large_job.c',
  dependencies: libraries)
executable('stragglers-score', 'stragglers_score.c', 'slow_jobs.c', dependencies: libraries)
