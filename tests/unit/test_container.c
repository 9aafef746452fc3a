/* When a container's runtime is started again, how, and which of its findings count. The runtime is
 * a script that notes its arguments and runs the checker among the host's files. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "launch/container.h"
#include "launch/launch.h"
#include "procfs/stat.h"
#include "support.h"

static const char runtime[] =
    "#!/bin/sh\n"
    "printf %s \"$*\" >started\n"
    "[ -z \"$APPTAINER_TMPDIR\" ] || mkdir -m 500 \"$APPTAINER_TMPDIR/a\"\n"
    "[ -z \"$LEAVE\" ] || { sleep 300 >/dev/null & echo $! >left; }\n"
    "until [ \"$1\" = /proc/self/fd/3 ]; do shift; done\n"
    "echo a banner; exec \"$@\"\n";

static void write_program(const char *name, const char *text)
{
    scratch_write(name, text);
    assert_int_equal(chmod(scratch(name), 0755), 0);
}

/* The codes for a script that has exited with `exit_code`. */
static const char *reported(const char *script, int exit_code, const char *checker)
{
    auto_buf struct buf fields = {0}, all = {0};
    auto_findings struct findings findings = {0};
    write_program("bin/apptainer", runtime);
    write_program("bin/ch-run", runtime);
    write_program("job", format("#!/bin/sh\n%s\n", script));
    scratch_write("started", "");
    assert_int_equal(chdir(scratch("")), 0);
    mkdir("tmp", 0700);
    struct launch_request request = {
        .argv = (char *[]){"./job", NULL},
        .env = (char *[]){(char *)format("PATH=%s:/usr/bin:/bin", scratch("bin")),
                          (char *)format("TMPDIR=%s", scratch("tmp")), NULL},
        .after_failure = true,
        .exit_code = exit_code,
        .checker = checker};
    launch_check(&request, clock_steady() + 2 * MINUTE, &fields);
    assert_int_equal(rmdir("tmp"), 0);
    assert_int_equal(chdir("/"), 0);
    struct message message = {MESSAGE_LAUNCH, fields.data, fields.length};
    assert_non_null(message_text(&message, "clean"));
    message_findings(&message, MAX_LAUNCH_FINDINGS, &findings);
    array_each (finding, &findings)
        buf_puts(&all, finding->code);
    return format("%s", buf_text(&all));
}

/* The arguments that the runtime was given; empty if it was not started. */
static const char *started(const char *script, const char *checker)
{
    auto_buf struct buf text = {0};
    reported(script, 127, checker);
    assert_int_equal(file_read(AT_FDCWD, scratch("started"), MB, &text), 0);
    return format("%s", buf_text(&text));
}

TEST(test_the_runtime_gets_the_users_options_and_the_checker)
{
    static const char *const cases[][2] = {
        {"apptainer -s exec --nv -eB /a:/b -o e.img:ro a.sif app -w",
         "-s exec --nv -eB /a:/b -o e.img:ro a.sif /proc/self/fd/3 app -w"},
        {"env A=1 apptainer exec --sharens --env=B=2 a app",
         "exec --env=B=2 a /proc/self/fd/3 app"},
        {"apptainer run a.sif x", "exec a.sif /proc/self/fd/3 /.singularity.d/runscript x"},
        {"ch-run --join --join-ct 4 a -b /x -- app -j", "a -b /x -- /proc/self/fd/3 app -j"},
        {"ch-run a app x", "a -- /proc/self/fd/3 app x"}};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(started(cases[i][0], CHECKER), cases[i][1]);
    assert_string_equal(started(cases[0][0], NULL), "");
}

TEST(test_a_runtime_is_not_started_if_that_could_do_harm_or_show_other_files)
{
    static const char *const scripts[] = {
        "apptainer build a.sif a.def",
        "apptainer exec docker://debian app",
        "apptainer exec --writable a app",
        "apptainer exec -eo e.img a app",
        "apptainer exec --overlay=e.sqsh,e.img a app",
        "apptainer exec -B d.img:/d:image-src=/ a app",
        "APPTAINER_OVERLAY=e.img apptainer exec a app",
        "apptainer exec --novel a app",
        "apptainer run --app x a",
        "apptainer exec a",
        "apptainer exec $UNKNOWN a app",
        "export APPTAINER_BIND=$(cat binds)\napptainer exec a app",
        "module load site\napptainer exec a app",
        "cd $UNKNOWN\nch-run a -- app",
        "ch-run -wj a -- app",
        "ch-run --join-pid=7 a -- app",
        "ch-run -b /x a app",
        "ch-run a --"};
    for (size_t i = 0; i < COUNT(scripts); i++)
        assert_string_equal(format("%s%s", scripts[i], started(scripts[i], CHECKER)), scripts[i]);
}

TEST(test_a_fault_counts_only_with_the_status_that_it_causes)
{
    static const struct {
        const char *script;
        int exit_code;
        bool counts;
    } cases[] = {{"apptainer exec a ./gone", 255, true},
                 {"apptainer exec a ./gone", 1, false},
                 {"apptainer exec a sh -c ./gone", 127, true},
                 {"apptainer exec a sh -c ./gone", 255, false},
                 {"apptainer exec a true", 127, false},
                 {"apptainer run a", 127, false},
                 {"apptainer exec a sh -c 'uname; ./gone'", 127, true},
                 {"apptainer exec -eC a sh -c ./gone", 127, true},
                 {"apptainer exec -eC a sh -c 'uname; ./gone'", 127, false},
                 {"apptainer exec --writable-tmpfs a sh -c 'uname; ./gone'", 127, false},
                 {"ch-run -t a -- sh -c 'uname; ./gone'", 127, false},
                 {"ch-run a -- ./gone", 49, true},
                 {"ch-run a -- ./gone", 255, false},
                 {"uname\nch-run a -- ./gone", 1, true},
                 {"set -e\necho\nch-run a -- ./gone", 1, true},
                 {"set -e\nuname\nch-run a -- ./gone", 1, false},
                 {"uname && ch-run a -- ./gone", 1, false},
                 {"uname || exit 1\nch-run a -- ./gone", 1, false},
                 {"./gone", 1, false},
                 {"./gone", 127, true}};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(
            format("%zu %s", i, reported(cases[i].script, cases[i].exit_code, CHECKER)),
            format("%zu %s", i, cases[i].counts ? "launch.not-found" : ""));
}

TEST(test_a_runtime_is_not_started_if_no_fault_could_count)
{
    static const struct {
        const char *script;
        int exit_code;
    } cases[] = {{"set -e\nuname\nch-run a -- ./gone", 1},
                 {"ch-run a -- ./gone", 255},
                 {"apptainer exec a ./gone", 49}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct stat file;
        reported(cases[i].script, cases[i].exit_code, CHECKER);
        assert_int_equal(stat(scratch("started"), &file), 0);
        assert_int_equal(file.st_size, 0);
    }
}

TEST(test_a_late_failure_is_checked_only_if_its_status_is_a_launch_failures)
{
    assert_true(container_may_explain(1, false, SECOND));
    assert_false(container_may_explain(1, true, HOUR));
    assert_false(container_may_explain(255, false, HOUR));
    assert_true(container_may_explain(255, true, HOUR));
    assert_true(container_may_explain(127, false, HOUR));
    assert_false(container_may_explain(143, true, SECOND));
}

TEST(test_what_the_runtime_leaves_running_is_ended)
{
    char pid[16];
    struct proc_stat left;
    reported("LEAVE=1 ch-run a -- true", 127, CHECKER);
    assert_true(file_read_line(AT_FDCWD, scratch("left"), pid, sizeof pid) >= 0);
    int64_t deadline = clock_steady() + MINUTE;
    while (proc_stat_read(&left, AT_FDCWD, "/proc/%s/stat", pid) && left.state != 'Z') {
        assert_true(clock_steady() < deadline);
        fd_wait(-1, 0, clock_steady() + 10);
    }
}
