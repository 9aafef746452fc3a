#include <math.h>

#include "hub/cluster/series.h"
#include "support.h"

#define START 1700000000
#define WEEK (7 * DAY / SECOND)

#define BEGIN(most)                                                                                \
    auto_names struct names names = {0};                                                           \
    CLEANUP(series_free) struct series series = {0};                                               \
    const struct series_rules rules = {&names, most, 32, WEEK}

static void hear(struct series *series, const struct series_rules *rules, int64_t value,
                 int64_t second)
{
    series_add(series, rules, "free", value, START + second);
    series_trim(series, rules, START + second);
}

static const char *drawn(const struct series *series)
{
    auto_buf struct buf text = {0};
    array_each (trace, series)
        array_each (point, trace) {
            buf_separate(&text, " ");
            buf_printf(&text, "%d:", (int)(point->time - START));
            if (isnan(point->low))
                buf_puts(&text, "gap");
            else
                buf_printf(&text, point->low == point->high ? "%g" : "%g-%g", point->low,
                           point->high);
        }
    return format("%s", buf_text(&text));
}

TEST(test_only_a_change_makes_a_point_and_silence_leaves_a_gap)
{
    BEGIN(100);
    const int64_t heard[][2] = {{5, 0}, {5, 10}, {7, 20}, {2, 20}, {2, 30}, {2, 500}};
    for (size_t i = 0; i < COUNT(heard); i++)
        hear(&series, &rules, heard[i][0], heard[i][1]);
    assert_string_equal(drawn(&series), "0:5 20:2-7 30:2 31:gap 500:2");
}

TEST(test_a_clock_that_is_set_back_takes_the_future_with_it)
{
    BEGIN(100);
    hear(&series, &rules, 1, 0);
    hear(&series, &rules, 2, 30);
    hear(&series, &rules, 3, 20);
    assert_string_equal(drawn(&series), "0:1 20:3");
}

TEST(test_a_week_of_noise_fits_and_every_value_lies_within_its_point)
{
    BEGIN(40);
    static int64_t values[WEEK / 10];
    for (size_t i = 0; i < COUNT(values); i++) {
        values[i] = i == 1000 ? 3 : 9000 + random_below(1000);
        hear(&series, &rules, values[i], (int64_t)i * 10);
        assert_in_range(series.at[0].count, 1, 40);
    }
    const struct point *point = series.at[0].at, *last = point + series.at[0].count - 1;
    for (size_t i = 0; i < COUNT(values); i++) {
        while (point < last && point[1].time <= START + i * 10)
            point++;
        assert_in_range(values[i], (int64_t)point->low, (int64_t)point->high);
        if (i == 1000) /* the dip has not been smeared over the days around it */
            assert_in_range(point[1].time - point->time, 10, HOUR / SECOND);
    }
}

TEST(test_what_is_older_than_the_rules_keep_is_forgotten)
{
    BEGIN(100);
    series_add(&series, &rules, "gone", 1, START);
    for (int64_t second = 0; second <= WEEK + 60; second += 30)
        hear(&series, &rules, min64(second, 90), second);
    assert_string_equal(drawn(&series), "60:60 90:90");
}

TEST(test_a_node_cannot_fill_the_hub_with_names)
{
    BEGIN(10);
    for (int i = 0; i < 1000; i++)
        series_add(&series, &rules, format("%0*d", i % 2 ? 100 : 1, i), i, START);
    series_trim(&series, &rules, START);
    assert_int_equal(series.count, MAX_TRACES);
    assert_int_equal(names.count, MAX_TRACES);
}

TEST(test_a_series_is_read_back_and_a_damaged_one_does_no_harm)
{
    BEGIN(100);
    auto_buf struct buf bytes = {0};
    hear(&series, &rules, 5, 0);
    hear(&series, &rules, 6, 100);
    series_add(&series, &rules, "used", 7, START + 100);
    series_encode(&series, &bytes);
    series_free(&series);
    series_decode(&series, &rules, bytes.data, bytes.length);
    assert_string_equal(drawn(&series), "0:5 1:gap 100:6 100:7");

    for (int round = 0; round < 2000; round++) {
        size_t length = 1 + random_below((unsigned)bytes.length);
        auto_free char *damaged = malloc(length);
        memcpy(damaged, bytes.data, length);
        damaged[random_below((unsigned)length)] = (char)random_below(256);
        series_free(&series);
        names_free(&names);
        series_decode(&series, &rules, damaged, length);
        hear(&series, &rules, 8, 110);
        array_each (trace, &series)
            for (uint32_t i = 1; i < trace->count; i++)
                assert_true(trace->at[i - 1].time < trace->at[i].time);
    }
}
