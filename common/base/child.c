#include "base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"

#define OUTPUT_FD (STDERR_FILENO + 1)
#define KILL_TIMEOUT 20 /* a process in state D outlives SIGKILL, and is then abandoned */
#define SUPERVISOR_TIMEOUT (1 * SECOND)

/* False if the child is still there after `timeout`. */
static bool reap_within(pid_t pid, int *status, int64_t timeout)
{
    int64_t deadline = clock_steady() + timeout;
    while (waitpid(pid, status, WNOHANG) == 0) {
        if (clock_steady() > deadline)
            return false;
        usleep(1000);
    }
    return true;
}

/* close_range needs Linux 5.9, and seccomp filters may refuse it. */
static void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    auto_closedir DIR *open_fds = dir_open(AT_FDCWD, "/proc/self/fd");
    if (!open_fds) {
        for (int fd = first, limit = getdtablesize(); fd < limit; fd++)
            close(fd);
        return;
    }
    for (struct dirent *entry; (entry = dir_next(open_fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= first && fd != dirfd(open_fds))
            close(fd);
    }
}

/* Leaves `writer` as OUTPUT_FD, /dev/null as the standard streams, and nothing else open. */
static void drop_descriptors(int writer)
{
    if (writer != OUTPUT_FD && dup3(writer, OUTPUT_FD, O_CLOEXEC) < 0)
        _exit(EXIT_FAILURE);
    close_from(OUTPUT_FD + 1);
    for (int fd = 0; fd < OUTPUT_FD; fd++) {
        close(fd);
        if (open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_FAILURE);
    }
}

/* Gives this process its own process group, and has it sent `signal` when `parent` dies. */
static void detach_from(pid_t parent, int signal)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, signal);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
}

/* Removes the caller's signal handlers and mask. A crash leaves no core file. */
static void reset_signals(void)
{
    sigset_t none;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Waits until the worker exits or SIGTERM comes, kills the worker's process group, and exits with
 * the worker's status. All signals are blocked. */
static _Noreturn void supervise(pid_t worker)
{
    sigset_t awaited;
    siginfo_t exited = {0};
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    setpgid(worker, worker);
    /* WNOWAIT keeps the group's id from being reused before the kill. */
    while (!exited.si_pid && sigwaitinfo(&awaited, NULL) != SIGTERM)
        waitid(P_PID, (id_t)worker, &exited, WEXITED | WNOHANG | WNOWAIT);
    kill(-worker, SIGKILL);
    int status = SIGKILL;
    reap_within(worker, &status, KILL_TIMEOUT);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static _Noreturn void run_supervisor(pid_t caller, int writer, child_work *work, void *context)
{
    pid_t supervisor = getpid();
    detach_from(caller, SIGTERM);
    drop_descriptors(writer);
    signal(SIGCHLD, SIG_DFL);
    pid_t worker = fork();
    if (worker < 0)
        _exit(EXIT_FAILURE);
    if (worker > 0)
        supervise(worker);
    detach_from(supervisor, SIGKILL);
    reset_signals();
    work(context, OUTPUT_FD);
    _exit(EXIT_SUCCESS);
}

static void stop_supervisor(pid_t supervisor, int *status)
{
    kill(supervisor, SIGTERM);
    kill(supervisor, SIGCONT);
    if (reap_within(supervisor, status, SUPERVISOR_TIMEOUT))
        return;
    kill(supervisor, SIGKILL);
    reap_within(supervisor, status, SUPERVISOR_TIMEOUT);
}

/* A blocked SIGCHLD would stay pending across exec. It is kept if the caller has other children,
 * since it may be theirs too. */
static void discard_sigchld(void)
{
    sigset_t set;
    siginfo_t other;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    if (waitid(P_ALL, 0, &other, WEXITED | WNOHANG | WNOWAIT) < 0)
        sigtimedwait(&set, NULL, &(struct timespec){0});
}

int child_call(struct child *child, child_work *work, void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int reader = ends[0], writer = ends[1];
    sigset_t all, mask, pending;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    sigpending(&pending);
    pid_t caller = getpid(), supervisor = fork();
    if (supervisor == 0)
        run_supervisor(caller, writer, work, context);
    int error = supervisor < 0 ? -errno : 0;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (error)
        return error;

    /* The supervisor keeps the pipe open, so end of file means that it is exiting. */
    close_pointer(&writer);
    error = fd_read_all(reader, child->limit, child->deadline, &child->output);
    if (error)
        stop_supervisor(supervisor, &child->status);
    else
        TEMP_FAILURE_RETRY(waitpid(supervisor, &child->status, 0));
    if (sigismember(&mask, SIGCHLD) && !sigismember(&pending, SIGCHLD))
        discard_sigchld();
    return error;
}

int child_run(struct child *child, const char *path, char *const argv[], char *const env[])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int reader = ends[0], writer = ends[1];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, writer, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, writer, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t pid;
    int error = posix_spawn(&pid, path, &files, NULL, argv, env);
    posix_spawn_file_actions_destroy(&files);
    close_pointer(&writer);
    if (error)
        return -error;
    error = fd_read_all(reader, child->limit, child->deadline, &child->output);
    if (error) {
        kill(pid, SIGKILL);
        reap_within(pid, &child->status, KILL_TIMEOUT);
    } else {
        TEMP_FAILURE_RETRY(waitpid(pid, &child->status, 0));
    }
    return error;
}
