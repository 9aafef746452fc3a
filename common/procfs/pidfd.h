/* Signals for processes that are not our unreaped children, whose pids may be reused at any time.
 *
 * Read a process's start time, then decide whether it is the one to signal, then signal it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* When the process started, in clock ticks since boot, or -ESRCH. With its pid, this identifies it.
 */
int64_t process_start_time(pid_t pid);

/* Returns a pidfd for the process with this pid and start time. -ESRCH if it has gone, or another
 * negative errno if the kernel gives no pidfd. */
int process_open(pid_t pid, int64_t start_time);

/* The status, as from waitpid, of a process that exits or has exited. `pidfd` may be -1. -ESRCH if
 * its parent has reaped it, unless Linux is 6.15 or later and the pidfd was opened before that. */
int process_exit_status(pid_t pid, int64_t start_time, int pidfd);

/* Signals the process with this pid and start time. -ESRCH if it has gone. */
int process_signal(pid_t pid, int64_t start_time, int signal);
