/* Failures of the Prolog and Epilog in slurmd's log. */
#include <time.h>

#include "node/health/slurmd_log.h"
#include "support.h"

#define NOON (INT64_C(1767268800) * SECOND) /* 2026-01-01 12:00 UTC, and 13:00 here */

static struct script_failure search(const char *text)
{
    struct script_failure failure = {0};
    setenv("TZ", "CET-1", 1);
    tzset();
    FILE *log = fmemopen((char *)text, strlen(text), "r");
    slurmd_log_search(log, NOON, NOON + HOUR, &failure);
    fclose(log);
    return failure;
}

TEST(test_a_failure_counts_from_the_given_time_in_each_format)
{
    static const char *const times[][2] = {
        {"[2026-01-01T12:59:59.900]", "[2026-01-01T13:00:00.000]"},
        {"[2026-01-01T12:59:59]", "[2026-01-01T13:00:01]"},
        {"[2026-01-01T06:59:59.5-05:00]", "[2026-01-01T07:00:01.5-05:00]"},
        {"[2026-01-01T11:59:59Z]", "[2026-01-01T12:00:01Z]"},
        {"[Dec 31 14:00:00]", "[Jan 01 13:00:01]"},
        {"1767268799.5 n1 slurmd[9]:", "1767268801.5 n1 slurmd[9]:"},
        {"1767268799.5 n1 slurmd[9]: slurmd:", "1767268801.5 n1 slurmd[9]: slurmd:"},
        {"1767268799.5 n1 slurmd[9]: [2026-01-01T12:59:59.500]",
         "1767268801.5 n1 slurmd[9]: [2026-01-01T13:00:01.500]"},
    };
    for (size_t i = 0; i < COUNT(times); i++) {
        for (int after = 0; after <= 1; after++) {
            struct script_failure failure =
                search(format("%s error: [job 7] epilog failed status=1:0\n", times[i][after]));
            assert_int_equal(failure.found, after);
            assert_false(failure.undated);
        }
    }
}

TEST(test_the_summary_names_the_script_the_job_and_the_status)
{
    assert_string_equal(
        search("[2026-01-01T13:05:00] error: [job 7] epilog failed status=1:0\n").summary,
        "Epilog error: it failed for job 7 with status 1:0");
    assert_string_equal(
        search("[2026-01-01T13:05:00] error: JobId=81 prolog failed status=0:9").summary,
        "Prolog error: it failed for job 81 with status 0:9");
}

TEST(test_text_that_only_quotes_a_failure_is_none)
{
    struct script_failure failure =
        search("[2026-01-01T13:05:00] [7.0] error: [job 7] epilog failed status=1:0\n"
               "[2026-01-01T13:05:00] error: no such file: [job 7] epilog failed status=1:0\n"
               "[2026-01-01T13:05:00] debug:  completed epilog for jobid 7\n"
               "error: [job 7] epilog failed status=1:0\n");
    assert_false(failure.found || failure.undated);
}

TEST(test_a_failure_without_a_date_is_neither_dismissed_nor_dated)
{
    struct script_failure failure = search("[81234] error: [job 7] epilog failed status=1:0\n");
    assert_true(failure.undated && !failure.found);
}

TEST(test_a_line_that_is_cut_anywhere_is_read_safely)
{
    const char *line = "1767268801.5 n1 slurmd[9]: [2026-01-01T13:00:01.500] error: [job 7] epilog "
                       "failed status=";
    for (int length = 1; length < (int)strlen(line); length++)
        assert_false(search(format("%.*s", length, line)).found);
}

TEST(test_the_logs_name_is_expanded_as_slurm_does)
{
    assert_string_equal(kept(slurmd_log_path("/log/%h/%n.%x%", "n1", "host1")),
                        "/log/host1/n1.%x%");
}
