/* Lookups against a name service that really hangs: see hung_lookups.c. */
#include "base/clock.h"
#include "base/io.h"
#include "base/lookup.h"
#include "base/user.h"
#include "support.h"

#define ANN 4242

#define assert_eventually(condition)                                                               \
    for (int64_t deadline = clock_steady() + 2 * MINUTE; !(condition); usleep(5000))               \
    assert_true(clock_steady() < deadline)

static void start_afresh(void)
{
    lookup_cache_close();
    lookup_cache_enable();
    setenv("LD_PRELOAD", text_or(getenv("HUNG_LOOKUPS"), ""), 1);
    setenv("HANG_WHILE", scratch("hang"), 1);
}

TEST(names_and_numbers_are_resolved)
{
    start_afresh();
    assert_eventually(text_equal(user_name(ANN).text, "ann"));
    assert_eventually(user_in_list("bob, -s ann", ANN));
    assert_false(user_in_list("bob,ann,root", ANN + 1));
    assert_false(user_in_list("bob,ann", 0));
    assert_true(user_in_list("root", 0) && user_in_list("7,4243", ANN + 1));
    assert_string_equal(user_name(ANN + 1).text, "uid 4243");
}

TEST(a_hung_lookup_gives_the_number_and_denies_access_until_it_answers)
{
    start_afresh();
    scratch_write("hang", "");
    assert_false(user_in_list("ann", ANN));
    assert_true(user_in_list("ann,4242", ANN));
    for (uid_t uid = ANN - 30; uid <= ANN; uid++) /* more than can run at once */
        assert_string_equal(user_name(uid).text, format("uid %u", uid));
    scratch_remove("hang");
    assert_eventually(user_in_list("ann", ANN));
    assert_eventually(text_equal(user_name(ANN).text, "ann"));
}

TEST(a_known_answer_outlives_a_lookup_that_times_out)
{
    start_afresh();
    assert_eventually(user_in_list("ann", ANN));
    assert_eventually(lookup_get("ahosts", "hub.test", HOUR));
    scratch_write("hang", "");
    assert_non_null(lookup_get("passwd", "ann", 0));
    assert_contains(lookup_get("ahosts", "hub.test", 0), "127.0.0.1");
    lookup_poll(clock_steady() + LOOKUP_TIMEOUT);
    assert_true(user_in_list("ann", ANN));
    lookup_cache_close();
}
