/* Each take_ function consumes what it recognizes, and returns false if the text is not that. */
#include "base/slurm_time.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

#define MAX_COUNT_DIGITS 10 /* so that weeks in milliseconds cannot overflow */

struct word {
    const char *name;
    int64_t value;
};

static void skip_spaces(const char **at)
{
    while (isspace((unsigned char)**at))
        (*at)++;
}

static bool take(const char **at, const char *word)
{
    bool found = strncasecmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static bool take_word(const char **at, const struct word *words, size_t count, int64_t *value)
{
    for (size_t i = 0; i < count; i++)
        if (take(at, words[i].name)) {
            *value = words[i].value;
            return true;
        }
    return false;
}

static bool take_number(const char **at, int least_digits, int most_digits, int64_t *number)
{
    int digits = 0;
    for (*number = 0; digits < most_digits && isdigit((unsigned char)**at); digits++)
        *number = 10 * *number + (*(*at)++ - '0');
    return digits >= least_digits;
}

static bool take_clock(const char **text, int64_t *time_of_day)
{
    static const struct word names[] = {{"midnight", 0},
                                        {"elevenses", 11 * HOUR},
                                        {"noon", 12 * HOUR},
                                        {"fika", 15 * HOUR},
                                        {"teatime", 16 * HOUR}};
    const char *at = *text;
    int64_t hour, minute, second = 0;
    if (take_word(text, names, COUNT(names), time_of_day))
        return true;
    if (!take_number(&at, 1, 2, &hour) || !take(&at, ":") || !take_number(&at, 2, 2, &minute) ||
        (take(&at, ":") && !take_number(&at, 2, 2, &second)) || isdigit((unsigned char)*at))
        return false;
    skip_spaces(&at);
    bool afternoon = take(&at, "pm"), twelve_hour = afternoon || take(&at, "am");
    if (hour > (twelve_hour ? 12 : 23) || minute > 59 || second > 59)
        return false;
    if (twelve_hour)
        hour = hour % 12 + (afternoon ? 12 : 0);
    *time_of_day = hour * HOUR + minute * MINUTE + second * SECOND;
    *text = at;
    return true;
}

static bool take_date_separator(const char **at)
{
    return take(at, "/") || take(at, ".");
}

/* `date` starts as today's. */
static bool take_date(const char **at, struct tm *date)
{
    static const struct word names[] = {{"yesterday", -1}, {"today", 0}, {"tomorrow", 1}};
    const char *start = *at;
    int64_t year, month, day;
    if (take_word(at, names, COUNT(names), &day)) {
        date->tm_mday += (int)day;
        return true;
    }
    if (!(take_number(at, 4, 4, &year) && take(at, "-") && take_number(at, 1, 2, &month) &&
          take(at, "-") && take_number(at, 1, 2, &day))) {
        *at = start;
        if (!take_number(at, 1, 2, &month))
            return false;
        take_date_separator(at);
        if (!take_number(at, 1, 2, &day))
            return false;
        if (!take_date_separator(at) && !isdigit((unsigned char)**at))
            year = 1900 + date->tm_year - (month - 1 > date->tm_mon);
        else if (take_number(at, 2, 2, &year))
            year += 2000;
        else
            return false;
    }
    *date = (struct tm){.tm_year = (int)year - 1900, .tm_mon = (int)month - 1, .tm_mday = (int)day};
    timegm(date); /* moves a day that does not exist into another month */
    return date->tm_mon == month - 1 && date->tm_mday == day && !isdigit((unsigned char)**at);
}

/* What follows "now". */
static bool take_offset(const char **at, int64_t *offset)
{
    static const struct word units[] = {
        {"second", SECOND}, {"minute", MINUTE}, {"hour", HOUR}, {"day", DAY}, {"week", 7 * DAY}};
    int64_t count, unit = SECOND;
    skip_spaces(at);
    int sign = take(at, "-") ? -1 : take(at, "+");
    *offset = 0;
    if (!sign)
        return true;
    skip_spaces(at);
    if (!take_number(at, 1, MAX_COUNT_DIGITS, &count))
        return false;
    skip_spaces(at);
    if (take_word(at, units, COUNT(units), &unit))
        take(at, "s");
    *offset = sign * count * unit;
    return true;
}

static bool take_calendar_time(const char **at, int64_t now, int64_t *time)
{
    struct tm date;
    int64_t time_of_day = 0;
    bool has_date = false, has_clock = false;
    if (!localtime_r(&(time_t){now / SECOND}, &date))
        return false;
    do {
        if (has_date || has_clock) {
            if (!take(at, "-") && isdigit((unsigned char)(*at)[1]))
                take(at, "T");
            skip_spaces(at);
        }
        if (!has_clock && take_clock(at, &time_of_day))
            has_clock = true;
        else if (!has_date && take_date(at, &date))
            has_date = true;
        else
            return false;
        skip_spaces(at);
    } while (**at);
    date.tm_hour = (int)(time_of_day / HOUR);
    date.tm_min = (int)(time_of_day % HOUR / MINUTE);
    date.tm_sec = (int)(time_of_day % MINUTE / SECOND);
    date.tm_isdst = -1;
    *time = (int64_t)mktime(&date) * SECOND;
    return true;
}

static int finish(bool valid, const char *at)
{
    skip_spaces(&at);
    return valid && !*at ? 0 : -EINVAL;
}

int slurm_time_parse(const char *text, int64_t now, int64_t *time)
{
    bool valid;
    *time = 0;
    skip_spaces(&text);
    if (take(&text, "now")) {
        valid = take_offset(&text, time);
        *time += now;
    } else if (take(&text, "uts")) {
        valid = take_number(&text, 7, MAX_COUNT_DIGITS, time);
        *time *= SECOND;
    } else {
        valid = take_calendar_time(&text, now, time);
    }
    return finish(valid, text);
}

int slurm_time_parse_clock(const char *text, int64_t *time_of_day)
{
    skip_spaces(&text);
    bool valid = take_clock(&text, time_of_day);
    return finish(valid, text);
}
