/* Times as sacct takes them. */
#include <ctype.h>
#include <time.h>

#include "base/slurm_time.h"
#include "base/text.h"
#include "support.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define NOW (INT64_C(1774859400) * SECOND) /* 2026-03-30T10:30:00 there, a day into summer time */

static void set_zone(const char *zone)
{
    setenv("TZ", zone, 1);
    tzset();
}

static const char *parsed(const char *text)
{
    int64_t time;
    return slurm_time_parse(text, NOW, &time) < 0 ? "refused" : format("%s", text_time(time).text);
}

TEST(each_of_saccts_forms_is_read_in_local_time)
{
    static const char *const cases[][2] = {
        {"now", "2026-03-30T10:30:00"},
        {"now-90", "2026-03-30T10:28:30"},
        {"now-1minute", "2026-03-30T10:29:00"},
        {"NOW - 3 Hours\r\n", "2026-03-30T07:30:00"},
        {"now-2days", "2026-03-28T09:30:00"},
        {"now+1week", "2026-04-06T10:30:00"},
        {"today", "2026-03-30T00:00:00"},
        {"Yesterday noon", "2026-03-29T12:00:00"},
        {"midnight", "2026-03-30T00:00:00"},
        {"elevenses", "2026-03-30T11:00:00"},
        {"fika today", "2026-03-30T15:00:00"},
        {"teatime", "2026-03-30T16:00:00"},
        {"7:05", "2026-03-30T07:05:00"},
        {"12:15 am", "2026-03-30T00:15:00"},
        {"12:15:09PM", "2026-03-30T12:15:09"},
        {"0301", "2026-03-01T00:00:00"},
        {"1224", "2025-12-24T00:00:00"},
        {"0301-08:00", "2026-03-01T08:00:00"},
        {"0301-8:00", "2026-03-01T08:00:00"},
        {"022924", "2024-02-29T00:00:00"},
        {"3/1", "2026-03-01T00:00:00"},
        {"03.01.25-23:59:59", "2025-03-01T23:59:59"},
        {"2026-01-02", "2026-01-02T00:00:00"},
        {"2026-01-02t03:04", "2026-01-02T03:04:00"},
        {" 2026-01-02 03:04:05 ", "2026-01-02T03:04:05"},
        {"uts1774859400", "2026-03-30T10:30:00"},
    };
    set_zone(BERLIN);
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(parsed(cases[i][0]), cases[i][1]);
}

TEST(what_is_no_time_is_refused)
{
    static const char *const cases[] = {"",
                                        " ",
                                        "banana",
                                        "2days",
                                        "now-",
                                        "now-days",
                                        "now-1d",
                                        "now-1day x",
                                        "24:00",
                                        "7:5",
                                        "13:00 pm",
                                        "10:60",
                                        "02/30",
                                        "2026-02-29",
                                        "2026-13-01",
                                        "2026-01-00",
                                        "3/1/2026",
                                        "7",
                                        "noon 8:00",
                                        "today-",
                                        "-today",
                                        "uts5",
                                        "now-99999999999999999999weeks"};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(format("%s %s", cases[i], parsed(cases[i])),
                            format("%s refused", cases[i]));
}

TEST(any_time_is_read_back_from_any_form_zone_and_case)
{
    static const char *const zones[] = {"UTC0", BERLIN, "NPT-5:45", "PST8PDT,M3.2.0,M11.1.0"};
    for (int round = 0; round < 4000; round++) {
        char text[64];
        struct tm parts;
        int64_t time = NOW - random_below(700000000) * SECOND, ignored;
        set_zone(zones[random_below(COUNT(zones))]);
        localtime_r(&(time_t){time / SECOND}, &parts);
        int year = parts.tm_year % 100, month = parts.tm_mon + 1, day = parts.tm_mday;
        const char *date = round % 4 == 0   ? format("20%02d-%02d-%02dT", year, month, day)
                           : round % 4 == 1 ? format("%02d%02d%02d-", month, day, year)
                           : round % 4 == 2 ? format("%d/%d/%02d-", month, day, year)
                                            : format("%02d.%02d.%02d ", month, day, year);
        char *clock = stpcpy(text, date);
        if (random_below(2))
            strftime(clock, 16, "%H:%M:%S", &parts);
        else
            strftime(clock, 16, "%I:%M:%S %p", &parts);
        for (char *at = text; *at; at++)
            *at = (char)(random_below(2) ? tolower(*at) : *at);
        assert_string_equal(parsed(text), text_time(time).text);
        slurm_time_parse(random_damage(text), NOW, &ignored);
    }
}
