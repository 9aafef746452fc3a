/* What is blamed when a shell script has exited with 126 or 127. */
#include <sys/stat.h>

#include "base/clock.h"
#include "launch/launch.h"
#include "launch/shell.h"
#include "support.h"

/* The subjects of the findings for a script that is run with the argument ./first. */
static const char *blamed(const char *text, bool after_failure)
{
    auto_buf struct buf fields = {0}, subjects = {0};
    auto_findings struct findings findings = {0};
    scratch_write("job.sh", format("#!/bin/bash\n%s\n", text));
    scratch_write("sub/tool", "#!/bin/sh\n");
    assert_int_equal(chmod(scratch("job.sh"), 0755) | chmod(scratch("sub/tool"), 0755), 0);
    assert_int_equal(chdir(scratch("")), 0);
    struct launch_request request = {.argv = (char *[]){"./job.sh", "./first", NULL},
                                     .env = (char *[]){"PATH=/usr/bin:/bin", NULL},
                                     .after_failure = after_failure};
    launch_check(&request, clock_steady() + 2 * MINUTE, &fields);
    assert_int_equal(chdir("/"), 0);
    struct message message = {MESSAGE_LAUNCH, fields.data, fields.length};
    assert_non_null(message_text(&message, "clean"));
    message_findings(&message, MAX_LAUNCH_FINDINGS, &findings);
    array_each (finding, &findings) {
        assert_string_equal(finding_evidence(finding, "certainty")->text, "guess");
        buf_puts(&subjects, finding->subject);
    }
    return format("%s", buf_text(&subjects));
}

TEST(test_the_command_that_gave_the_script_its_status_is_blamed)
{
    static const char *const cases[][2] = {
        {"./gone", "./gone"},
        {"echo hi; exec \"$@\"", "./first"},
        {"exec numactl-or-so $1", "numactl-or-so"},
        {"N=gone; D=.\nA=1 nice -n 3 \"${D}/$N\" >log 2>&1 # ./other", "./gone"},
        {"./earlier\n./gone \\\n  --flag\nstatus=$?\necho done\nexit $status", "./gone"},
        {"set -euo pipefail\ntrue\n./gone\nuname", "./gone"},
        {"./gone && ./later", "./gone"},
        {"cd sub && ./tool && ./job.sh", "./job.sh"},
        {"for i in 1 2; do\n  ./gone $i\ndone", "./gone"},
        {"module load fftw\n./gone", "./gone"},
        {"case $X in\n a) one;;\n (b) two;;\nesac\nf() { three; }\n./gone", "./gone"},
        {"cat <<-'END' >input\n./text\n\tEND\nbash -c 'exec \"$1\"' sh ./gone", "./gone"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(format("%s: %s", cases[i][0], blamed(cases[i][0], true)),
                            format("%s: %s", cases[i][0], cases[i][1]));
}

TEST(test_what_may_not_have_run_or_cannot_be_known_is_not_blamed)
{
    static const char *const cases[] = {
        "./gone\nuname",
        "./gone | cat",
        "./gone &",
        "./gone\nexit 127",
        "uname || ./gone",
        "if false; then ./gone; fi",
        "set -e\ncommand -v gone && gone\nuname",
        "gone() { uname; }\ngone",
        "function gone {\n uname\n}\ngone",
        "module load tools\ngone",
        "export PATH=$(pwd)/sub:$PATH\ntool",
        "PATH=$PWD/sub:$PATH\ntool",
        "cd sub\n./tool",
        "cd $(dirname $0)/sub\n./tool",
        "if true; then cd sub; fi\n./tool",
        "./rank-$SLURM_PROCID",
        "./*.sh",
        "cat <<END\n./gone\nEND",
        "echo \"a\n./gone\" $(x; ./gone)",
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(format("%s: %s", cases[i], blamed(cases[i], true)),
                            format("%s: ", cases[i]));
}

TEST(test_a_script_is_not_read_before_it_has_failed)
{
    assert_string_equal(blamed("./gone", false), "");
}

TEST(test_any_text_can_be_read_as_a_script)
{
    const char *text = "f() { a \"$(b `c` ${d})\" 'e' \\\n; }\nif g <<X && h 2>&1 |\n i\nX\n"
                       "then (cd j; export K=$L) fi\nfor m in n; do exec \"$@\"; done\n";
    for (int round = 0; round < 3000; round++) {
        CLEANUP(shell_free) struct shell_script script = {0};
        shell_read(random_damage(text), &script);
    }
    for (int round = 0; round < 100; round++)
        blamed(random_damage(text), true);
}
