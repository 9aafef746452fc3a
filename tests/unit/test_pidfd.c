/* Signals by pid and start time, with and without the kernel's pidfd calls. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "procfs/pidfd.h"
#include "support.h"

static bool disable_syscall(unsigned number)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}) == 0;
}

/* An earlier start time stands for an earlier process that had the same pid. */
static bool signals_only_the_right_process(void)
{
    int status = 0;
    prctl(PR_SET_NAME, "a) b\n) c"); /* the child inherits it */
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        pause();
    }
    int64_t started = process_start_time(child);
    return started > 0 && process_signal(child, started - 1, SIGKILL) == -ESRCH &&
           process_signal(child, -ESRCH, SIGKILL) == -ESRCH &&
           process_signal(child, started, SIGUSR1) == 0 && waitpid(child, &status, 0) == child &&
           WTERMSIG(status) == SIGUSR1 && process_signal(child, started, 0) == -ESRCH;
}

TEST(a_reused_pid_is_not_signalled_on_any_kernel)
{
    for (int missing = 0; missing <= 2; missing++) {
        int status = -1;
        pid_t tester = fork();
        if (tester == 0)
            _exit((missing >= 1 && !disable_syscall(SYS_pidfd_open)) ||
                  (missing >= 2 && !disable_syscall(SYS_pidfd_send_signal)) ||
                  !signals_only_the_right_process());
        waitpid(tester, &status, 0);
        assert_int_equal(status, 0);
    }
}
