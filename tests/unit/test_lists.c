/* Hostlists and ranges. */
#include "support.h"

static const char *refolded(const char *text)
{
    auto_names struct names names = {0};
    assert_int_equal(hostlist_expand(&names, text), 0);
    return kept(hostlist_fold(&names));
}

TEST(test_hosts_fold_as_sinfo_folds_them)
{
    assert_string_equal(refolded(""), "");
    assert_string_equal(refolded("n1,n1"), "n1");
    assert_string_equal(refolded("n10 n9,n2,n1,head"), "head,n[1-2,9-10]");
    assert_string_equal(refolded("n[008-011],n7"), "n[7,008-011]");
    assert_string_equal(refolded("r[1-2]n[1-2]"), "r1n[1-2],r2n[1-2]");
}

TEST(test_a_bad_or_huge_hostlist_is_refused)
{
    static const char *const bad[] = {"n[",   "n]",    "n[]",    "n[1-]", "n[2-1]",
                                      "n[a]", "n[1,]", "n[[1]]", "n;x",   "n[9999999999999999999]"};
    auto_names struct names names = {0};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(hostlist_expand(&names, bad[i]), -EINVAL);
    assert_int_equal(hostlist_expand(&names, format("%065d", 0)), -EINVAL);
    assert_int_equal(hostlist_expand(&names, "n[0-999999999]"), -E2BIG);
}

TEST(test_folding_and_expanding_keeps_exactly_the_same_hosts)
{
    static const char *const stems[] = {"n", "n-", "r1n", ""};
    for (int round = 0; round < 300; round++) {
        auto_names struct names names = {0}, again = {0};
        for (uint32_t left = random_below(40); left; left--)
            names_add(&names,
                      format("%s%0*u", stems[random_below(COUNT(stems))], (int)random_below(4),
                             random_below(13) + 90 * random_below(2)));
        assert_int_equal(hostlist_expand(&again, kept(hostlist_fold(&names))), 0);
        array_each (name, &names)
            assert_true(names_has(&again, *name));
        array_each (name, &again)
            assert_true(names_has(&names, *name));
    }
}

TEST(test_a_damaged_hostlist_gives_only_valid_names)
{
    for (int round = 0; round < 2000; round++) {
        auto_names struct names names = {0};
        hostlist_expand(&names, random_damage("n[1-4,07],r[1-2]c[3,5]x,head"));
        array_each (name, &names)
            assert_true(hostlist_is_name(*name));
    }
}

TEST(test_ranges_join_and_reach_the_largest_number)
{
    auto_ranges struct ranges set = {0};
    assert_int_equal(ranges_parse(&set, "13, 4-5,12,0"), 0);
    assert_string_equal(kept(ranges_text(&set)), "0,4-5,12-13");
    assert_int_equal(ranges_parse(&set, "4294967295,1-4294967294"), 0);
    assert_int_equal(set.count, 1);
    assert_int_equal(ranges_size(&set), UINT64_C(1) << 32);
}

TEST(test_bad_ranges_are_refused)
{
    static const char *const bad[] = {",", "1,", "-1", "1-", "2-1", "1-2-3", "0x1", "4294967296"};
    auto_ranges struct ranges set = {0};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(ranges_parse(&set, bad[i]), -EINVAL);
}

TEST(test_ranges_hold_what_a_bitmap_would_through_their_text)
{
    for (int round = 0; round < 500; round++) {
        auto_ranges struct ranges set = {0}, again = {0};
        uint64_t bits = 0;
        for (uint32_t left = random_below(20); left; left--) {
            uint32_t first = random_below(58), length = 1 + random_below(6);
            ranges_add(&set, first, first + length - 1);
            bits |= ((UINT64_C(1) << length) - 1) << first;
        }
        assert_int_equal(set.count, __builtin_popcountll(bits & ~(bits << 1)));
        assert_int_equal(ranges_parse(&again, kept(ranges_text(&set))), 0);
        for (uint32_t number = 0; number < 64; number++)
            assert_int_equal(ranges_has(&again, number), bits >> number & 1);
    }
}
