#include "procfs/pidfd.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "procfs/stat.h"

int64_t process_start_time(pid_t pid)
{
    struct proc_stat stat;
    return proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", pid) ? stat.started : -ESRCH;
}

static bool is_same_process(pid_t pid, int64_t start_time)
{
    return start_time >= 0 && process_start_time(pid) == start_time;
}

int process_open(pid_t pid, int64_t start_time)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return -errno;
    if (is_same_process(pid, start_time))
        return pidfd;
    close(pidfd);
    return -ESRCH;
}

int process_exit_status(pid_t pid, int64_t start_time, int pidfd)
{
    struct exit_info {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = 1 << 3}; /* PIDFD_INFO_EXIT, for PIDFD_GET_INFO */
    struct proc_stat stat;
    proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", pid);
    /* The pidfd has the status only once /proc no longer shows the process. */
    if (proc_stat_has_exit_status(&stat) && stat.started == start_time)
        return stat.exit_status;
    return ioctl(pidfd, _IOWR(0xff, 11, struct exit_info), &info) == 0 && info.mask & 1 << 3
               ? info.status
               : -ESRCH;
}

int process_signal(pid_t pid, int64_t start_time, int signal)
{
    auto_close int pidfd = process_open(pid, start_time);
    if (pidfd >= 0)
        return syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) < 0 ? -errno : 0;

    /* Without pidfd_open, a descriptor of /proc/PID can serve as a pidfd (Linux 5.1). Failing that,
     * the wrong process is hit only if pids wrap around between the check and kill(). */
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    auto_close int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (pidfd == -ESRCH || !is_same_process(pid, start_time))
        return -ESRCH;
    if (syscall(SYS_pidfd_send_signal, folder, signal, NULL, 0) == 0)
        return 0;
    return errno == ESRCH || kill(pid, signal) < 0 ? -errno : 0;
}
