executable('judge-time', 'judge_time.c', dependencies: common)
