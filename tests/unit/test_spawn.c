/* What a child inherits from spawn_call and spawn_program, and what it does not. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"
#include "base/text.h"
#include "support.h"

#define LONG (2 * MINUTE)

static int status_of(pid_t pid)
{
    int status = -1;
    assert_true(pid > 0);
    assert_true(spawn_wait(pid, &status, LONG));
    return status;
}

static pid_t start_shell(const struct spawn *setup, const char *command)
{
    return spawn_program(setup, "sh", (char *[]){"sh", "-c", (char *)command, NULL}, environ);
}

static void exec_shell(void *command)
{
    execlp("sh", "sh", "-c", command, NULL);
    _exit(127);
}

static pid_t fork_shell(const struct spawn *setup, const char *command)
{
    return spawn_call(setup, exec_shell, (void *)command);
}

typedef pid_t starter(const struct spawn *setup, const char *command);
static starter *const starters[] = {start_shell, fork_shell};

static const char *output_of(starter *start, struct spawn setup, const char *command)
{
    int ends[2];
    struct buf output = {0};
    assert_int_equal(pipe(ends), 0);
    setup.output = ends[1];
    pid_t pid = start(&setup, command);
    close(ends[1]);
    assert_int_equal(fd_read_all(ends[0], KB, clock_steady() + LONG, &output), 0);
    close(ends[0]);
    assert_int_equal(status_of(pid), 0);
    return kept(buf_take(&output));
}

TEST(a_child_has_only_the_descriptors_that_were_named)
{
    auto_close int low = dup(STDOUT_FILENO), high = fcntl(STDOUT_FILENO, F_DUPFD, 700);
    assert_true(low >= 0 && high >= 0);
    for (size_t i = 0; i < COUNT(starters); i++)
        assert_string_equal(output_of(starters[i], (struct spawn){SPAWN_DEFAULTS},
                                      "cd /proc/$$/fd; ls; readlink 0 2; true"),
                            "0\n1\n2\n/dev/null\n/dev/null\n");
}

TEST(a_child_inherits_no_ignored_or_blocked_signal)
{
    sigset_t blocked, mask;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, &mask);
    signal(SIGUSR1, SIG_IGN);
    for (size_t i = 0; i < COUNT(starters); i++) {
        int status = status_of(starters[i](&(struct spawn){SPAWN_DEFAULTS}, "kill -USR1 $$"));
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR1);
    }
    signal(SIGUSR1, SIG_DFL);
    sigprocmask(SIG_SETMASK, &mask, &blocked);
    assert_true(sigismember(&blocked, SIGUSR1) && !sigismember(&blocked, SIGTERM));
}

/* Runs with a file as descriptor 1 and another as 2, and passes them on crosswise. */
static void swap_streams(void *index)
{
    struct spawn setup = {.input = -1, .output = 2, .errors = 1, .extra = -1};
    waitpid(starters[*(size_t *)index](&setup, "echo out; echo err >&2"), NULL, 0);
}

static const char *content(const char *name)
{
    struct buf text = {0};
    assert_int_equal(file_read(AT_FDCWD, scratch(name), KB, &text), 0);
    return kept(buf_take(&text));
}

TEST(descriptors_that_change_places_do_not_overwrite_each_other)
{
    for (size_t i = 0; i < COUNT(starters); i++) {
        auto_close int one = creat(scratch("one"), 0600), two = creat(scratch("two"), 0600);
        struct spawn setup = {.input = -1, .output = one, .errors = two, .extra = -1};
        assert_int_equal(status_of(spawn_call(&setup, swap_streams, &i)), 0);
        assert_string_equal(content("one"), "err\n");
        assert_string_equal(content("two"), "out\n");
    }
}

TEST(a_program_gets_the_extra_descriptor_and_an_exec_after_spawn_call_does_not)
{
    auto_close int file = open(scratch("extra"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct spawn setup = {.input = -1, .output = -1, .errors = -1, .extra = file};
    assert_int_equal(status_of(start_shell(&setup, "echo program >&3")), 0);
    assert_int_not_equal(status_of(fork_shell(&setup, "echo call >&3")), 0);
    assert_string_equal(content("extra"), "program\n");
}

TEST(a_child_leads_a_group_or_a_session_only_if_asked)
{
    static const char *const expected[] = {"0 0\n", "1 0\n", "1 1\n"};
    const char *command = "set -- $(cat /proc/$$/stat); echo $(($5 == $$)) $(($6 == $$))";
    for (size_t i = 0; i < COUNT(starters); i++)
        for (int group = SPAWN_SAME_GROUP; group <= SPAWN_NEW_SESSION; group++)
            assert_string_equal(
                output_of(starters[i], (struct spawn){SPAWN_DEFAULTS, .group = group}, command),
                expected[group]);
}

TEST(a_program_that_cannot_start_is_an_error_and_leaves_no_child)
{
    struct spawn setup = {SPAWN_DEFAULTS};
    char *argv[] = {"name", NULL};
    assert_int_equal(spawn_program(&setup, "/no/such/program", argv, environ), -ENOENT);
    assert_int_equal(spawn_program(&setup, "/dev/null", argv, environ), -EACCES);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void send_name_and_hang(void *unused)
{
    char name[16] = "";
    (void)unused;
    prctl(PR_GET_NAME, name);
    fd_write_all(SPAWN_EXTRA_FD, name, strlen(name));
    for (;;)
        pause();
}

static void start_dependant_and_hang(void *unused)
{
    struct spawn setup = {SPAWN_DEFAULTS, .crash_signal = SIGKILL, .name = "dependant"};
    setup.extra = SPAWN_EXTRA_FD;
    spawn_call(&setup, send_name_and_hang, unused);
    for (;;)
        pause();
}

TEST(a_wait_times_out_and_a_child_with_a_crash_signal_dies_with_its_parent)
{
    int ends[2], status;
    char name[16] = "";
    auto_buf struct buf rest = {0};
    assert_int_equal(pipe(ends), 0);
    struct spawn setup = {.input = -1, .output = -1, .errors = -1, .extra = ends[1]};
    pid_t parent = spawn_call(&setup, start_dependant_and_hang, NULL);
    close(ends[1]);
    assert_true(parent > 0 && read(ends[0], name, sizeof name - 1) > 0);
    bool reaped = spawn_wait(parent, &status, 10);
    kill(parent, SIGKILL);
    assert_false(reaped);
    assert_int_equal(status_of(parent), SIGKILL);
    assert_int_equal(fd_read_all(ends[0], KB, clock_steady() + LONG, &rest), 0);
    assert_string_equal(name, "dependant");
    close(ends[0]);
}
