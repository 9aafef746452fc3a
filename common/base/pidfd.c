#include "base/pidfd.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/io.h"

#define START_TIME_FIELD 20 /* of /proc/PID/stat, counted from the state */

int64_t process_start_time(pid_t pid)
{
    char path[32];
    auto_buf struct buf stat = {0};
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    /* The name may hold parentheses and newlines. */
    const char *at =
        file_read(AT_FDCWD, path, 4 * KB, &stat) == 0 ? strrchr(buf_text(&stat), ')') : NULL;
    for (int field = 0; at && field < START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : -ESRCH;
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
