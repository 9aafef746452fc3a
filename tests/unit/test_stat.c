/* The parser of /proc/PID/stat. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/text.h"
#include "procfs/stat.h"
#include "support.h"

/* From the state on. Each field holds its own number, but for two that can be negative. */
#define FIELDS                                                                                     \
    "D 4 5 6 7 -1 9 10 11 12 13 14 15 16 17 -18 19 20 21 22 23 24 18446744073709551615 26 27 28 "  \
    "29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52\n"

TEST(each_member_comes_from_its_field_whatever_the_name_holds)
{
    static const char *const names[] = {"app", "", "a b", ") R 1 (", "two\nlines", "(("};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct proc_stat stat;
        assert_true(proc_stat_parse(format("77 (%s) " FIELDS, names[i]), &stat));
        assert_string_equal(stat.name, names[i]);
        assert_string_equal(format("%d %c %d %d %u %d %d %d %d", stat.pid, stat.state, stat.parent,
                                   stat.session, stat.flags, stat.threads, (int)stat.started,
                                   (int)stat.ignored_signals, stat.exit_status),
                            "77 D 4 6 9 20 22 33 52");
        assert_int_equal(stat.cpu, (14 + 15 + 16 + 17) * SECOND / sysconf(_SC_CLK_TCK));
    }
}

TEST(a_short_line_gives_zeros_and_other_text_is_refused)
{
    static const char *const wrong[] = {"", "1", "1 (a", "1 (a)", "1 (a) ", "1 )a( R 1", "1 (a)R"};
    struct proc_stat stat;
    assert_true(proc_stat_parse("1 (a) S 4", &stat));
    assert_true(stat.parent == 4 && !stat.threads && !stat.exit_status);
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_true(!proc_stat_parse(wrong[i], &stat) && stat.state == 'X');
}

TEST(a_damaged_line_gives_no_negative_time_and_a_terminated_name)
{
    for (int i = 0; i < 5000; i++) {
        struct proc_stat stat;
        proc_stat_parse(random_damage(format("77 (%0*d) " FIELDS, i % 100, 0)), &stat);
        assert_true(stat.cpu >= 0 && stat.started >= 0 && !stat.name[sizeof stat.name - 1]);
    }
}

static bool has_exit_status(char state, uint32_t flags, int status)
{
    return proc_stat_has_exit_status(
        &(struct proc_stat){.pid = 77, .state = state, .flags = flags, .exit_status = status});
}

TEST(the_status_of_a_crash_is_known_from_the_start_of_the_exit_to_the_end_of_the_reaping)
{
    assert_true(has_exit_status('R', PF_EXITING, SIGSEGV));
    assert_true(has_exit_status('Z', PF_EXITING, SIGSEGV));
    assert_true(has_exit_status('X', PF_EXITING, SIGSEGV));
    assert_true(has_exit_status('X', PF_EXITING, 0));
}

TEST(a_stopped_process_or_an_unread_file_has_no_status)
{
    struct proc_stat stat;
    assert_false(has_exit_status('t', 0, SIGTRAP));
    assert_false(has_exit_status('T', 0, SIGSTOP));
    assert_false(has_exit_status('R', PF_EXITING, 0));
    assert_false(proc_stat_parse("", &stat) || proc_stat_has_exit_status(&stat));
}

TEST(a_real_zombie_shows_its_status_until_it_is_reaped)
{
    struct proc_stat stat;
    siginfo_t exited;
    pid_t pid = fork();
    if (pid == 0)
        _exit(3);
    assert_int_equal(waitid(P_PID, (id_t)pid, &exited, WEXITED | WNOWAIT), 0);
    assert_true(proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", pid));
    assert_true(stat.pid == pid && stat.parent == getpid() && stat.session == getsid(0));
    assert_true(stat.state == 'Z' && stat.flags & PF_EXITING && stat.flags & PF_FORKNOEXEC);
    assert_int_equal(WEXITSTATUS(stat.exit_status), 3);
    waitpid(pid, NULL, 0);
    assert_true(!proc_stat_read(&stat, AT_FDCWD, "/proc/%d/stat", pid) && stat.state == 'X');
}
