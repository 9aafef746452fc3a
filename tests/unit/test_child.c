/* Nothing that child_call's work does may change its caller. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "launch/launch.h"
#include "support.h"

#define LONG (2 * MINUTE)
#define SHORT (SECOND / 2)

/* Returns the error, or else the exit status. */
static int call(child_work *work, void *context, int64_t timeout)
{
    struct child child = {.deadline = clock_steady() + timeout, .limit = KB};
    int error = child_call(&child, work, context);
    buf_free(&child.output);
    return error ? error : WEXITSTATUS(child.status);
}

static bool has_children(void)
{
    return waitpid(-1, NULL, WNOHANG | __WALL) >= 0;
}

/* Runs `check` in a process of its own, for what cannot be undone. */
static void assert_in_new_process(bool (*check)(void))
{
    int status = -1;
    pid_t pid = fork();
    if (pid == 0)
        _exit(!check());
    waitpid(pid, &status, 0);
    assert_int_equal(status, 0);
}

static void hang(void *context, int fd)
{
    (void)context, (void)fd;
    for (;;)
        pause();
}

static void raise_signal(void *number, int fd)
{
    (void)fd;
    raise(*(int *)number);
}

static void exit_quietly(int number)
{
    (void)number;
    _exit(0);
}

TEST(a_launch_check_writes_nothing_to_the_tasks_memory)
{
    /* The check of a missing program fails many calls, each of which sets errno. */
    char *argv[] = {"/no/such/program", NULL}, *env[] = {NULL};
    struct launch_request request = {
        .argv = argv, .env = env, .about_to_run = true, .quick = true, .step = {1, 1, "n1", 7}};
    auto_buf struct buf fields = {0};
    errno = 0;
    launch_check(&request, clock_steady() + LONG, &fields);
    assert_int_not_equal(errno, ENOENT);
    assert_non_null(memmem(fields.data, fields.length, "launch.not-found", 16));
}

static void scribble_and_hang(void *text, int fd)
{
    memset(text, 'x', 4);
    hang(NULL, fd);
}

TEST(work_that_is_killed_at_the_deadline_leaves_the_heap_alone)
{
    auto_free char *text = strdup("mine");
    assert_int_equal(call(scribble_and_hang, text, SHORT), -ETIMEDOUT);
    assert_string_equal(text, "mine");
    assert_false(has_children());
}

TEST(a_crash_is_reported_and_runs_none_of_the_callers_handlers)
{
    struct sigaction before;
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = exit_quietly}, &before);
    int status = call(raise_signal, &(int){SIGABRT}, LONG);
    sigaction(SIGABRT, &before, NULL);
    assert_int_equal(status, 128 + SIGABRT);
    assert_false(has_children());
}

static void exit_with_core_limit(void *context, int fd)
{
    (void)context, (void)fd;
    struct rlimit limit;
    getrlimit(RLIMIT_CORE, &limit);
    _exit(limit.rlim_max != 0);
}

TEST(a_crash_cannot_leave_a_core_file_in_the_jobs_folder)
{
    assert_int_equal(call(exit_with_core_limit, NULL, LONG), 0);
}

static void close_output_and_hang(void *context, int fd)
{
    close(fd);
    hang(context, fd);
}

static void signal_parent_and_hang(void *number, int fd)
{
    kill(getppid(), *(int *)number);
    hang(NULL, fd);
}

TEST(the_deadline_holds_whatever_is_closed_stopped_or_killed)
{
    assert_int_equal(call(close_output_and_hang, NULL, SHORT), -ETIMEDOUT);
    assert_int_equal(call(raise_signal, &(int){SIGSTOP}, SHORT), -ETIMEDOUT);
    assert_int_equal(call(signal_parent_and_hang, &(int){SIGSTOP}, SHORT), -ETIMEDOUT);
    call(signal_parent_and_hang, &(int){SIGKILL}, LONG);
    assert_false(has_children());
}

static void leave_a_child(void *context, int fd)
{
    if (fork() == 0)
        hang(context, fd);
}

TEST(what_the_work_starts_is_killed_with_it)
{
    assert_int_equal(call(leave_a_child, NULL, LONG), 0);
}

/* A process whose tracer never waits for it cannot be reaped, like one in state D. */
static void become_unreapable(void *context, int fd)
{
    pid_t worker = getpid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (fork() == 0) {
        setsid();
        ptrace(PTRACE_SEIZE, worker, NULL, NULL);
        sleep(2);
        _exit(0);
    }
    hang(context, fd);
}

TEST(work_that_outlives_sigkill_is_no_child_of_the_caller)
{
    assert_int_equal(call(become_unreapable, NULL, SHORT), -ETIMEDOUT);
    assert_false(has_children());
}

static bool leaves_no_signal_pending(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    call(raise_signal, &(int){SIGKILL}, LONG);
    return sigpending(&set) == 0 && !sigismember(&set, SIGCHLD) &&
           sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigismember(&set, SIGCHLD) &&
           !sigismember(&set, SIGTERM);
}

TEST(no_sigchld_is_left_for_the_program_that_is_run_next)
{
    assert_in_new_process(leaves_no_signal_pending);
}

static void exit_with_open_descriptors(void *context, int output)
{
    (void)context;
    int count = 0;
    for (int fd = output + 1; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    _exit(count);
}

static bool closes_descriptors_without_close_range(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {COUNT(rules), rules};
    return dup2(STDOUT_FILENO, 900) == 900 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 &&
           call(exit_with_open_descriptors, NULL, LONG) == 0;
}

TEST(the_jobs_output_is_not_held_open_on_a_kernel_without_close_range)
{
    assert_in_new_process(closes_descriptors_without_close_range);
}

static void greet(void *context, int fd)
{
    (void)context;
    fd_write_all(fd, "hello", 5);
}

static bool works_without_standard_streams(void)
{
    struct child child = {.deadline = clock_steady() + LONG, .limit = KB};
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    return child_call(&child, greet, NULL) == 0 && text_equal(buf_text(&child.output), "hello");
}

TEST(the_result_arrives_when_the_callers_standard_streams_are_closed)
{
    assert_in_new_process(works_without_standard_streams);
}
