executable('judge-time', 'judge_time.c', dependencies: common)
executable('hang-time', 'hang_time.c', dependencies: common)
executable('pass-loop', 'pass_loop.c', dependencies: common)
executable('suspects-score', 'suspects_score.c', 'month.c', dependencies: common)
