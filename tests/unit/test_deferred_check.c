/* A launch is checked later only where that gives the same answer. This process stands for
 * slurmstepd, and its child for the first task. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "launch/cached_path.h"
#include "launch/forwarded.h"
#include "spank/confinement.h"
#include "spank/deferred_check.h"
#include "spank/user_output.h"
#include "support.h"

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define FIELDS(type, text) (&(struct message){type, text, sizeof(text)})

static const struct step second_node = {.node_index = 1, .node_count = 2, .task_count = 2};

/* Slurm's, which user_output.c prints with. */
void slurm_spank_log(const char *text, ...);
void slurm_spank_log(const char *text, ...)
{
    (void)text;
}

static const char *not_root(void)
{
    return geteuid() == 0 ? NULL : "changing users needs root";
}

static void write_program(const char *path, const char *text, mode_t mode)
{
    scratch_write(path, text);
    assert_int_equal(chmod(scratch(path), mode), 0);
}

static bool is_deferred(const struct step *step, char *const *argv, char *const *env, bool confined)
{
    int status;
    const char *folder = scratch("");
    confinement_open();
    deferred_check_open(step);
    pid_t task = fork();
    if (!task) {
        if (chdir(folder) < 0 || (confined && prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0))
            _exit(2);
        confinement_record();
        if (!deferred_check_leave(argv, env, &(struct launch_step){2, 2}))
            _exit(1);
        deferred_check_note_program(argv[0]);
        _exit(0);
    }
    assert_int_equal(waitpid(task, &status, 0), task);
    assert_in_range(WEXITSTATUS(status), 0, 1);
    return status == 0;
}

/* The first code, or "clean", or "" for no result. */
static const char *check_as(uid_t uid)
{
    auto_buf struct buf fields = {0};
    auto_findings struct findings found = {0};
    deferred_check_run(&(struct task_owner){.uid = uid, .gid = uid}, 0, &fields);
    confinement_close();
    struct message result = {MESSAGE_CHECKED, fields.data, fields.length};
    message_findings(&result, 1, &found);
    return format("%s", found.count                           ? found.at->code
                        : message_number(&result, "clean", 0) ? "clean"
                                                              : "");
}

TEST_UNLESS(not_root, test_the_later_check_has_the_tasks_environment_and_folder)
{
    write_program("app", "#!/usr/bin/env true\n", 0755);
    assert_true(is_deferred(&second_node, WORDS("./app"), WORDS("PATH=/usr/bin:/bin"), false));
    assert_string_equal(check_as(0), "clean");
    assert_true(is_deferred(&second_node, WORDS("./app"), WORDS("PATH=/nowhere"), false));
    assert_string_equal(check_as(0), CODE_LAUNCH_BAD_INTERPRETER);
    assert_true(is_deferred(&second_node, WORDS("./gone"), NULL, false));
    assert_string_equal(check_as(0), CODE_LAUNCH_NOT_FOUND);
}

TEST_UNLESS(not_root, test_the_later_check_has_the_users_rights_alone)
{
    write_program("app", "#!/bin/sh\n", 0700);
    assert_int_equal(chmod(scratch(""), 0755), 0);
    assert_true(is_deferred(&second_node, WORDS("./app"), NULL, false));
    assert_string_equal(check_as(65534), CODE_LAUNCH_NOT_EXECUTABLE);
}

TEST_UNLESS(not_root, test_a_program_that_has_changed_since_its_start_is_not_judged)
{
    write_program("app", "#!/bin/sh\n", 0755);
    assert_true(is_deferred(&second_node, WORDS("./app"), NULL, false));
    write_program("new", "#!/opt/gone\n", 0755);
    assert_int_equal(rename(scratch("new"), scratch("app")), 0);
    assert_string_equal(check_as(0), "");

    assert_true(is_deferred(&second_node, WORDS("./app"), NULL, false));
    assert_int_equal(unlink(scratch("app")), 0);
    assert_string_equal(check_as(0), "");
}

/* How many builds a check names, of a step that started at this time. */
static size_t count_builds(int64_t started)
{
    auto_buf struct buf fields = {0};
    size_t count = 0;
    assert_true(is_deferred(&second_node, WORDS("/bin/true"), NULL, false));
    deferred_check_run(&(struct task_owner){0}, started, &fields);
    confinement_close();
    struct message result = {MESSAGE_CHECKED, fields.data, fields.length};
    message_each (field, &result)
        count += field_value(field, "build") != NULL;
    return count;
}

TEST_UNLESS(not_root, test_a_library_that_has_changed_since_the_start_is_not_compared)
{
    assert_true(count_builds(clock_wall()) > 1);
    assert_int_equal(count_builds(1), 1); /* the program, which has a test of its own */
}

TEST(test_a_launch_is_checked_before_exec_if_a_later_check_could_differ)
{
    const struct step steps[] = {
        {.node_index = 1, .strict = true},     {.node_index = 1, .report = true},
        {.node_index = 1, .multi_prog = true}, {.node_index = 1, .het_step = true},
        {.node_index = 0, .task_count = 2},    {.id = STEP_BATCH}};
    for (size_t i = 0; i < COUNT(steps); i++)
        assert_false(is_deferred(&steps[i], WORDS("./app"), NULL, false));

    char *commands[] = {"/usr/bin/env", "/usr/bin/mpirun", "/usr/bin/orted", "/tmp/", "absent"};
    for (size_t i = 0; i < COUNT(commands); i++)
        assert_false(is_deferred(&second_node, WORDS(commands[i], "./app"), NULL, false));

    auto_free char *large = text_format("LARGE=%300000s", "");
    char *variables[] = {FORWARDED_TASK_SCRIPT "=1", "SLURM_CONTAINER=x", large,
                         FORWARDED_WORKDIRS "=/other" FORWARDED_END};
    for (size_t i = 0; i < COUNT(variables); i++)
        assert_false(is_deferred(&second_node, WORDS("./app"), WORDS(variables[i]), false));

    if (!prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L))
        assert_false(is_deferred(&second_node, WORDS("./app"), NULL, true));
    assert_true(is_deferred(&(struct step){.task_count = 1}, WORDS("./app"), NULL, false));
}

static const char *no_cached_lookups(void)
{
    auto_close int fd = access("/bin/sh", F_OK) ? -1 : cached_path_open_program("/bin/sh", NULL);
    return fd < 0 ? "this kernel has no RESOLVE_CACHED" : NULL;
}

TEST_UNLESS(no_cached_lookups, test_a_cached_search_finds_slurms_file_or_none)
{
    struct stat found, wanted;
    scratch_mkdir("first");
    scratch_mkdir("second");
    scratch_mkdir("folder");
    scratch_mkdir("folder/app");
    write_program("first/app", "", 0644);
    write_program("second/app", "", 0755);
    auto_close int fd =
        cached_path_open_program("app", format(":%s:%s", scratch("first"), scratch("second")));
    assert_int_equal(fstat(fd, &found), 0);
    assert_int_equal(stat(scratch("first/app"), &wanted), 0);
    assert_int_equal(found.st_ino, wanted.st_ino);
    assert_int_equal(cached_path_open_program("app", scratch("folder")), -1);
    assert_int_equal(cached_path_open_program("absent", scratch("first")), -1);
}

static int checks_started;
static enum message_type last_sent;

static void count_check(void)
{
    checks_started++;
}

static void note_message(enum message_type type, const struct buf *fields)
{
    (void)fields;
    last_sent = type;
}

static void ignore_release(bool may_run)
{
    (void)may_run;
}

/* A step that is launched at time 1, with its check deferred. */
static struct user_output launch(void)
{
    struct user_output output = {&second_node, note_message, ignore_release, count_check};
    checks_started = 0;
    output_set_connected(&output, true);
    output_launched(&output, FIELDS(MESSAGE_LAUNCH, "deferred=1"), 1);
    output_receive(&output, &(struct message){MESSAGE_VERDICT}, 1);
    return output;
}

TEST(test_a_step_is_checked_once_it_has_lasted_and_its_output_does_not_wait_for_that)
{
    struct user_output output = launch();
    assert_int_equal(output_tick(&output, 2, false), 1 + CHECK_DELAY);
    assert_int_equal(checks_started, 0);
    output_tick(&output, 1 + CHECK_DELAY, false);
    output_tick(&output, 2 + CHECK_DELAY, false);
    assert_int_equal(checks_started, 1);
    output_tick(&output, SECOND + CHECK_DELAY, true);
    assert_true(output.stderr_closed); /* although the check hangs */

    output = launch();
    assert_int_equal(output_tick(&output, MINUTE, true), NEVER);
    assert_true(output.stderr_closed);
    assert_int_equal(checks_started, 0);
}

TEST(test_a_steps_end_waits_for_a_check_that_the_daemon_needs)
{
    struct user_output output = launch();
    output_receive(&output, &(struct message){MESSAGE_CHECK_NOW}, 2);
    output_tick(&output, SECOND, true);
    assert_int_equal(checks_started, 1);
    assert_false(output.stderr_closed);
    output_checked(&output, FIELDS(MESSAGE_CHECKED, "clean=1"), SECOND);
    output_receive(&output, &(struct message){MESSAGE_VERDICT}, SECOND);
    output_tick(&output, SECOND, true);
    assert_true(output.stderr_closed);
}

TEST(test_a_failure_is_reported_after_the_checks_result)
{
    struct user_output output = launch();
    output_task_failed(&output, 127 << 8, &(struct message){0}, false, 2);
    assert_int_equal(last_sent, MESSAGE_LAUNCH);
    output_checked(&output, FIELDS(MESSAGE_CHECKED, "clean=1"), 3);
    output_task_failed(&output, 127 << 8, &(struct message){0}, false, 3);
    assert_int_equal(last_sent, MESSAGE_FAILED);
}

static bool is_blamed_on_a_library(int status, int64_t after)
{
    auto_findings struct findings found = {0};
    auto_buf struct buf fields = {0};
    struct user_output output = launch();
    findings_add(&found, CODE_LAUNCH_MISSING_LIBRARY, SEVERITY_FAIL, BLAME_JOB, "libm is missing");
    fields_put_findings(&fields, &found);
    output_checked(&output, &(struct message){MESSAGE_CHECKED, fields.data, fields.length}, 2);
    output_task_failed(&output, status, &(struct message){0}, true, 2 + after);
    findings_free(&output.unanswered);
    return output.confirmed_failure;
}

TEST(test_a_library_that_is_removed_after_the_start_explains_no_crash)
{
    assert_true(is_blamed_on_a_library(127 << 8, 0));
    assert_true(is_blamed_on_a_library(SIGKILL, 0));
    assert_false(is_blamed_on_a_library(SIGSEGV, 0));
    assert_false(is_blamed_on_a_library(SIGTERM, HOUR));
}
