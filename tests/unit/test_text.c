#include "support.h"

static int64_t parsed(int (*parse)(const char *, int64_t *), const char *text)
{
    int64_t value;
    return parse(text, &value) == 0 ? value : -1;
}

static const char *cleaned(const char *text, size_t size)
{
    char *out = malloc(size);
    text_clean(out, size, text);
    return kept(out);
}

TEST(test_quantities_are_read_with_their_units)
{
    assert_int_equal(parsed(text_parse_size, "1.5 GiB"), 1536 * MB);
    assert_int_equal(parsed(text_parse_size, "0"), 0);
    assert_int_equal(parsed(text_parse_duration, "250ms"), 250);
    assert_int_equal(parsed(text_parse_duration, "1.5H"), 90 * MINUTE);
    assert_int_equal(parsed(text_parse_share, "0.5 %"), 5000);
    assert_int_equal(parsed(text_parse_number, "9223372036854775807"), INT64_MAX);
}

TEST(test_a_quantity_that_could_be_misread_is_refused)
{
    static const char *const bad[] = {"",     "5",     "m",    ".m",
                                      "-1m",  "1e3m",  "0x1m", "1.2.3m",
                                      "1,5m", "1m 2m", "nanm", "99999999999999999999m"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_int_equal(parsed(text_parse_size, bad[i]), -1);
        assert_int_equal(parsed(text_parse_duration, bad[i]), -1);
    }
    assert_int_equal(parsed(text_parse_share, "100.1%"), -1);
    assert_int_equal(parsed(text_parse_number, "9223372036854775808"), -1);
}

TEST(test_a_printed_size_or_time_reads_back_as_about_the_same)
{
    for (int i = 0; i < 3000; i++) {
        int64_t value = (int64_t)(1024 + random_below(1000)) << random_below(30);
        assert_in_range(parsed(text_parse_size, text_size(value).text), value / 2, value * 2);
        assert_in_range(parsed(text_parse_duration, text_duration(value).text), value / 2,
                        value * 2);
    }
}

TEST(test_cleaning_escapes_controls_and_keeps_other_languages)
{
    assert_string_equal(cleaned("a\nb\x1b[0m\xff", 64), "a\\x0ab\\x1b[0m\\xff");
    assert_string_equal(cleaned("\xe2\x80\xa8", 64), "\\xe2\\x80\\xa8");
    assert_string_equal(cleaned("größe 計算", 64), "größe 計算");
    assert_string_equal(cleaned("ööööö", 9), "öö...");
}

TEST(test_cleaned_text_fits_is_printable_and_cleans_to_itself)
{
    for (int i = 0; i < 5000; i++) {
        size_t size = 1 + random_below(40);
        const char *once =
            cleaned(random_damage("aö計\xf0\x9f\x99\x82\t\xc2\x9b\xed\xa0\x80z"), size);
        assert_true(strlen(once) < size);
        for (const char *at = once; *at; at++)
            assert_true((unsigned char)*at >= ' ');
        assert_string_equal(cleaned(once, size), once);
    }
}

TEST(test_distance_counts_edits_and_ignores_case)
{
    assert_int_equal(text_distance("kitten", "SITTING"), 3);
    assert_int_equal(text_distance("", "hold"), 4);
}
