#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "base/buf.h"

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

const char *text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return alloc_checked(length < 0 ? NULL : text);
}

char *text_copy(const char *text)
{
    return text ? alloc_checked(strdup(text)) : NULL;
}

char *text_copy_prefix(const char *text, size_t length)
{
    return alloc_checked(strndup(text, length));
}

void text_replace(char **slot, const char *text)
{
    char *copy = text_copy(text);
    free(*slot);
    *slot = copy;
}

/* The length of the printable character at `at`, or 0. The C library's answer would depend on a
 * locale, which the plugin must not set in Slurm's processes. */
static size_t printable_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (*at < 0x80)
        return *at >= ' ' && *at != 0x7f;
    size_t length = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
    uint32_t point = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    bool invalid = point < least[length] || point > 0x10ffff || (point >> 11) == 0x1b;
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return invalid || reorders ? 0 : length;
}

void text_clean(char *out, size_t size, const char *text)
{
    const unsigned char *at = (const unsigned char *)text_or(text, "");
    size_t used = 0, cut = 0;
    while (*at) {
        char escape[5];
        size_t length = printable_length(at), written = length ? length : 4;
        if (used + written >= size) {
            snprintf(out + cut, size - cut, "...");
            return;
        }
        if (!length)
            snprintf(escape, sizeof escape, "\\x%02x", *at);
        memmove(out + used, length ? (const char *)at : escape, written);
        used += written;
        at += length ? length : 1;
        if (used + 3 < size)
            cut = used;
    }
    out[used] = '\0';
}

void text_clean_formatted(char *out, size_t size, const char *format, va_list arguments)
{
    auto_buf struct buf text = {0};
    buf_vprintf(&text, format, arguments);
    text_clean(out, size, buf_text(&text));
}

bool text_in_list(const char *list, const char *word)
{
    for (const char *at = text_or(list, ""); *at;) {
        size_t length = strcspn(at, ", \t");
        if (length && length == strlen(word) && memcmp(at, word, length) == 0)
            return true;
        at += length + (at[length] != '\0');
    }
    return false;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t text_distance(const char *a, const char *b)
{
    size_t rows[3][64], width = strnlen(b, COUNT(rows[0]) - 1), height = strnlen(a, COUNT(rows[0]));
    for (size_t j = 0; j <= width; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= height; i++) {
        size_t *row = rows[i % 3], *last = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= width; j++) {
            size_t change = last[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            size_t step = (last[j] < row[j - 1] ? last[j] : row[j - 1]) + 1;
            row[j] = change < step ? change : step;
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]) && before[j - 2] + 1 < row[j])
                row[j] = before[j - 2] + 1;
        }
    }
    return rows[height % 3][width];
}

int text_choose(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; word && i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return (int)i;
    return -1;
}

uint64_t text_hash(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

struct label text_size(int64_t bytes)
{
    struct label label;
    if (bytes >= 10 * GB)
        snprintf(label.text, sizeof label.text, "%.1f GB", (double)bytes / (double)GB);
    else if (bytes >= MB || bytes == 0)
        snprintf(label.text, sizeof label.text, "%" PRId64 " MB", bytes / MB);
    else
        snprintf(label.text, sizeof label.text, "%" PRId64 " kB", (bytes + KB - 1) / KB);
    return label;
}

struct label text_duration(int64_t milliseconds)
{
    static const struct {
        int64_t from, unit;
        const char *name;
    } units[] = {{2 * DAY, DAY, "days"},
                 {2 * HOUR, HOUR, "h"},
                 {2 * MINUTE, MINUTE, "min"},
                 {SECOND, SECOND, "s"},
                 {INT64_MIN, 1, "ms"}};
    struct label label;
    size_t i = 0;
    while (milliseconds < units[i].from)
        i++;
    snprintf(label.text, sizeof label.text, "%" PRId64 " %s",
             (min64(milliseconds, MAX_NUMBER) + units[i].unit / 2) / units[i].unit, units[i].name);
    return label;
}

struct label text_time(int64_t unix_milliseconds)
{
    struct label label = {"?"};
    struct tm parts;
    time_t seconds = unix_milliseconds / SECOND;
    if (localtime_r(&seconds, &parts))
        strftime(label.text, sizeof label.text, "%Y-%m-%dT%H:%M:%S", &parts);
    return label;
}

int text_parse_number(const char *text, int64_t *number)
{
    if (!text || !isdigit((unsigned char)*text))
        return -EINVAL;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end)
        return -EINVAL;
    *number = value;
    return 0;
}

struct unit {
    const char *names;
    int64_t worth;
};

/* A bare number is refused, except zero: "5" could mean seconds or minutes. */
static int parse_quantity(const char *text, const struct unit *units, size_t count, int64_t *out)
{
    size_t digits = strspn(text, "0123456789.");
    char *end, name[16] = "";
    double value = strtod(text, &end);
    if (!digits || end != text + digits)
        return -EINVAL;
    end += strspn(end, " \t");
    if (!*end && value == 0) {
        *out = 0;
        return 0;
    }
    for (size_t i = 0; end[i] && i < sizeof name - 1; i++)
        name[i] = (char)tolower((unsigned char)end[i]);
    for (size_t i = 0; i < count; i++) {
        double total = value * (double)units[i].worth + 0.5;
        if (text_in_list(units[i].names, name) && total < 0x1p60) {
            *out = (int64_t)total;
            return 0;
        }
    }
    return -EINVAL;
}

int text_parse_size(const char *text, int64_t *bytes)
{
    static const struct unit units[] = {
        {"b", 1}, {"k kb kib", KB}, {"m mb mib", MB}, {"g gb gib", GB}, {"t tb tib", 1024 * GB}};
    return parse_quantity(text, units, COUNT(units), bytes);
}

int text_parse_duration(const char *text, int64_t *milliseconds)
{
    static const struct unit units[] = {{"ms", 1},
                                        {"s sec secs second seconds", SECOND},
                                        {"m min mins minute minutes", MINUTE},
                                        {"h hr hour hours", HOUR},
                                        {"d day days", DAY},
                                        {"w week weeks", 7 * DAY}};
    return parse_quantity(text, units, COUNT(units), milliseconds);
}

int text_parse_share(const char *text, int64_t *per_million)
{
    static const struct unit percent = {"%", WHOLE_SHARE / 100};
    int64_t share;
    if (parse_quantity(text, &percent, 1, &share) < 0 || share > WHOLE_SHARE)
        return -EINVAL;
    *per_million = share;
    return 0;
}
