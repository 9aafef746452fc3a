#include <sys/stat.h>

#include "base/clock.h"
#include "fake_node.h"
#include "health/debounce.h"

static struct check_state history;

static void script(const char *name, const char *body)
{
    scratch_write("draft", format("#!/bin/sh\n%s\n", body));
    assert_int_equal(chmod(scratch("draft"), 0755) | rename(scratch("draft"), scratch(name)), 0);
}

static void plug_in(const char *name, const char *timeout)
{
    check_state_free(&history);
    configure(format("script s {\n command = A=1 %s\n interval = 200ms\n timeout = %s\n}",
                     scratch(name), timeout));
}

/* Samples as the daemon does, until the verdict is this one; none on the way may be `never`. */
static const struct check_result *await(const char *wanted, const char *never)
{
    for (int64_t deadline = clock_steady() + 2 * MINUTE;; usleep(5000)) {
        const struct check_result *result = look_again("scripts", &history, clock_steady());
        assert_true(!never || !text_after(verdict(result), never));
        if (!result->incomplete && text_equal(verdict(result), wanted))
            return result;
        if (clock_steady() > deadline)
            assert_verdict(result, wanted);
    }
}

TEST(test_exit_codes_are_those_of_nagios)
{
    static const char *const verdicts[] = {"ok", "warn script.warning/unknown",
                                           "fail script.failed/node", UNKNOWN};
    for (int code = 0; code < 4; code++) {
        script("a", format("echo 'fan is slow | rpm=3'; echo more; exit %d", code));
        plug_in("a", "10s");
        const struct check_result *result = await(verdicts[code], NULL);
        if (code == 2)
            assert_string_equal(result->findings.at->summary, "s fails: fan is slow");
    }
}

TEST(test_nhc_fails_with_1_and_is_set_not_to_drain)
{
    script("nhc", "[ $MARK_OFFLINE = 0 ] && exit 1");
    plug_in("nhc", "10s");
    await("fail script.failed/node", "warn");
}

TEST(test_a_script_that_is_missing_or_open_to_all_is_unknown)
{
    plug_in("a", "10s");
    await(UNKNOWN, "fail");
    script("a", "exit 2");
    assert_int_equal(chmod(scratch("a"), 0777), 0);
    plug_in("a", "10s");
    assert_contains(await(UNKNOWN, "fail")->detail, "other users can rewrite");
}

TEST(test_a_timeout_neither_fails_a_node_nor_clears_it)
{
    script("a", "setsid sleep 60");
    plug_in("a", "300ms");
    await(UNKNOWN, "fail");
    script("a", "exit 2");
    await("fail script.failed/node", NULL);
    script("a", "sleep 60");
    await("fail script.failed/node check.unknown/unknown", "ok");
    script("a", "exit 0");
    await("ok", NULL);
}

TEST(test_a_single_failure_does_not_count)
{
    script("a", format("mkdir %s && exit 2; exit 1", scratch("ran")));
    plug_in("a", "10s");
    await("warn script.warning/unknown", "fail");
    check_state_free(&history);
}

TEST(test_a_restored_fault_lasts_until_its_script_has_run)
{
    struct debounced_result debounced = {.known = true, .result.status = CHECK_FAIL};
    for (int i = 0; i < 2 * CONFIRM_SAMPLES; i++)
        debounce_update(&debounced, &(struct check_result){.status = CHECK_OK, .incomplete = true});
    assert_int_equal(debounced.result.status, CHECK_FAIL);
}
