#include "base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"

#define KILL_TIMEOUT 20 /* a process in state D outlives SIGKILL, and is then abandoned */
#define SUPERVISOR_TIMEOUT (1 * SECOND)

struct task {
    child_work *work;
    void *context;
};

static void run_worker(void *context)
{
    const struct task *task = context;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    task->work(task->context, SPAWN_EXTRA_FD);
}

/* Starts `run` in its own process group, with `output` as its only descriptor. */
static pid_t start(void (*run)(void *), struct task *task, int output, int crash_signal)
{
    struct spawn setup = {SPAWN_DEFAULTS, .group = SPAWN_NEW_GROUP, .crash_signal = crash_signal};
    setup.extra = output;
    return spawn_call(&setup, run, task);
}

/* Starts the worker, waits until it exits or SIGTERM comes, kills the worker's process group, and
 * exits with the worker's status. */
static void run_supervisor(void *task)
{
    sigset_t all, awaited;
    siginfo_t exited = {0};
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    pid_t worker = start(run_worker, task, SPAWN_EXTRA_FD, SIGKILL);
    if (worker < 0)
        _exit(EXIT_FAILURE);
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    /* WNOWAIT keeps the group's id from being reused before the kill. */
    while (!exited.si_pid && sigwaitinfo(&awaited, NULL) != SIGTERM)
        waitid(P_PID, (id_t)worker, &exited, WEXITED | WNOHANG | WNOWAIT);
    kill(-worker, SIGKILL);
    int status = SIGKILL;
    spawn_wait(worker, &status, KILL_TIMEOUT);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void stop_supervisor(pid_t supervisor, int *status)
{
    kill(supervisor, SIGTERM);
    kill(supervisor, SIGCONT);
    if (spawn_wait(supervisor, status, SUPERVISOR_TIMEOUT))
        return;
    kill(supervisor, SIGKILL);
    spawn_wait(supervisor, status, SUPERVISOR_TIMEOUT);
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
    sigset_t mask, pending;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    sigpending(&pending);
    pid_t supervisor = start(run_supervisor, &(struct task){work, context}, writer, SIGTERM);
    if (supervisor < 0)
        return supervisor;

    /* The supervisor keeps the pipe open, so end of file means that it is exiting. */
    close_pointer(&writer);
    int error = fd_read_all(reader, child->limit, child->deadline, &child->output);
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
    struct spawn setup = {SPAWN_DEFAULTS};
    setup.output = setup.errors = writer;
    pid_t pid = spawn_program(&setup, path, argv, env);
    close_pointer(&writer);
    if (pid < 0)
        return pid;
    int error = fd_read_all(reader, child->limit, child->deadline, &child->output);
    if (error) {
        kill(pid, SIGKILL);
        spawn_wait(pid, &child->status, KILL_TIMEOUT);
    } else {
        TEMP_FAILURE_RETRY(waitpid(pid, &child->status, 0));
    }
    return error;
}
