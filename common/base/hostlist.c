#include "base/hostlist.h"

#include <stdio.h>

#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define SEPARATORS ", \t\r\n"
#define MAX_DIGITS 18

int names_add(struct names *names, const char *name)
{
    char *copy = alloc_checked(strdup(name));
    char **slot = copy ? array_push(names) : NULL;
    if (!slot) {
        free(copy);
        return -ENOMEM;
    }
    *slot = copy;
    return 0;
}

int names_printf(struct names *names, const char *format, ...)
{
    auto_buf struct buf text = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.failed ? -ENOMEM : names_add(names, buf_text(&text));
}

bool names_has(const struct names *names, const char *name)
{
    array_each (each, names)
        if (text_equal(*each, name))
            return true;
    return false;
}

void names_free(struct names *names)
{
    array_each (each, names)
        free(*each);
    free(names->at);
    *names = (struct names){0};
}

bool hostlist_is_name(const char *text)
{
    size_t length = text ? strspn(text, NAME_CHARACTERS) : 0;
    return length && length <= MAX_HOST_NAME && !text[length];
}

/* The count of digits read, or 0. */
static int take_number(const char **at, unsigned long long *number)
{
    *at += strspn(*at, " ");
    size_t digits = strspn(*at, "0123456789");
    *number = strtoull(*at, NULL, 10);
    *at += digits + strspn(*at + digits, " ");
    return digits > MAX_DIGITS ? 0 : (int)digits;
}

/* Expands the pattern from `at` to `end`, behind the `used` characters already in `name`. */
static int expand(struct names *names, char *name, size_t used, const char *at, const char *end)
{
    size_t plain = strspn(at, NAME_CHARACTERS);
    if (used + plain > MAX_HOST_NAME)
        return -EINVAL;
    memcpy(name + used, at, plain);
    used += plain;
    at += plain;
    name[used] = '\0';
    if (at == end)
        return names->count >= MAX_HOSTS ? -E2BIG : names_add(names, name);

    const char *close = memchr(at, ']', (size_t)(end - at));
    if (*at != '[' || !close)
        return -EINVAL;
    do {
        at++;
        unsigned long long first, last;
        int width = take_number(&at, &first);
        last = first;
        if (width && *at == '-') {
            at++;
            if (!take_number(&at, &last))
                return -EINVAL;
        }
        if (!width || last < first || (*at != ',' && at != close))
            return -EINVAL;
        if (last - first >= MAX_HOSTS)
            return -E2BIG;
        int digits = 0;
        for (unsigned long long number = first; number <= last; number++) {
            if (number == first || number % 10 == 0)
                digits = snprintf(name + used, MAX_DIGITS + 1, "%0*llu", width, number);
            else
                name[used + (size_t)digits - 1]++;
            int error = expand(names, name, used + (size_t)digits, close + 1, end);
            if (error)
                return error;
        }
    } while (at != close);
    return 0;
}

int hostlist_expand(struct names *names, const char *text)
{
    for (const char *at = text_or(text, ""); *(at += strspn(at, SEPARATORS));) {
        const char *end = at;
        for (bool inside = false; *end && (inside || !strchr(SEPARATORS, *end)); end++)
            inside = *end == '[' || (inside && *end != ']');
        char name[MAX_HOST_NAME + MAX_DIGITS + 1];
        int error = expand(names, name, 0, at, end);
        if (error)
            return error;
        at = end;
    }
    return 0;
}

/* A name as a stem and the number that ends it. */
struct host {
    const char *name;
    int stem, digits;
    unsigned long long number;
};

static struct host split(const char *name)
{
    int length = (int)strlen(name), stem = length;
    unsigned long long number = 0;
    while (stem && name[stem - 1] >= '0' && name[stem - 1] <= '9')
        stem--;
    if (length - stem > MAX_DIGITS)
        stem = length;
    for (int i = stem; i < length; i++)
        number = 10 * number + (unsigned)(name[i] - '0');
    return (struct host){name, stem, length - stem, number};
}

static int compare_stems(struct host a, struct host b)
{
    int order = memcmp(a.name, b.name, (size_t)min64(a.stem, b.stem));
    return order ? order : a.stem - b.stem;
}

int hostlist_compare(const char *a, const char *b)
{
    struct host left = split(a), right = split(b);
    int order = compare_stems(left, right);
    if (!order)
        order = left.digits - right.digits;
    return order ? order : strcmp(a, b);
}

static int compare_names(const void *a, const void *b)
{
    return hostlist_compare(*(char *const *)a, *(char *const *)b);
}

static bool follows(struct host last, struct host next)
{
    bool padded = next.name[next.stem] == '0';
    return next.number == last.number + 1 && (next.digits == last.digits || !padded) &&
           (next.digits == last.digits || last.name[last.stem] != '0');
}

/* Writes the names from `i` on that share its stem, and returns the position after them. */
static size_t fold_stem(const struct names *names, size_t i, struct buf *out)
{
    auto_buf struct buf numbers = {0};
    struct host start = split(names->at[i]), first = start, last = start;
    for (i++;; i++) {
        struct host next = split(i < names->count ? names->at[i] : "");
        if (i < names->count && text_equal(next.name, last.name))
            continue;
        bool kin = start.digits && next.digits && compare_stems(start, next) == 0;
        if (kin && follows(last, next)) {
            last = next;
            continue;
        }
        buf_separate(&numbers, ",");
        buf_puts(&numbers, first.name + first.stem);
        if (last.name != first.name)
            buf_printf(&numbers, "-%s", last.name + last.stem);
        if (!kin)
            break;
        first = last = next;
    }
    if (last.name == start.name)
        buf_puts(out, start.name);
    else
        buf_printf(out, "%.*s[%s]", start.stem, start.name, buf_text(&numbers));
    out->failed |= numbers.failed;
    return i;
}

char *hostlist_fold(struct names *names)
{
    struct buf text = {0};
    size_t in_order = 1; /* as most lists come */
    while (in_order < names->count &&
           compare_names(names->at + in_order - 1, names->at + in_order) <= 0)
        in_order++;
    if (in_order < names->count)
        array_sort(names, compare_names);
    for (size_t i = 0; i < names->count;) {
        buf_separate(&text, ",");
        i = fold_stem(names, i, &text);
    }
    return buf_take(&text);
}
