#include "base/ranges.h"

#include <ctype.h>

/* The first range that does not end before `number`. */
static size_t search(const struct ranges *set, uint32_t number)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->at[middle].last < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int ranges_add(struct ranges *set, uint32_t first, uint32_t last)
{
    size_t from = search(set, first ? first - 1 : 0), to = from, count = set->count;
    for (; to < count && set->at[to].first <= (uint64_t)last + 1; to++) {
        first = (uint32_t)min64(first, set->at[to].first);
        last = (uint32_t)max64(last, set->at[to].last);
    }
    if (to == from && !array_push(set))
        return -ENOMEM;
    memmove(set->at + from + 1, set->at + to, (count - to) * sizeof *set->at);
    set->at[from] = (struct range){first, last};
    set->count = from + 1 + count - to;
    return 0;
}

static bool take_number(const char **at, uint32_t *number)
{
    char *end;
    *at += strspn(*at, " ");
    if (!isdigit((unsigned char)**at))
        return false;
    unsigned long long value = strtoull(*at, &end, 10);
    *at = end + strspn(end, " ");
    *number = (uint32_t)value;
    return value <= UINT32_MAX;
}

int ranges_parse(struct ranges *set, const char *text)
{
    if (!text || !*text)
        return 0;
    for (const char *at = text;; at++) {
        uint32_t first, last;
        if (!take_number(&at, &first))
            return -EINVAL;
        last = first;
        if (*at == '-') {
            at++;
            if (!take_number(&at, &last) || last < first)
                return -EINVAL;
        }
        int error = ranges_add(set, first, last);
        if (error || !*at)
            return error;
        if (*at != ',')
            return -EINVAL;
    }
}

bool ranges_has(const struct ranges *set, uint32_t number)
{
    size_t i = search(set, number);
    return i < set->count && set->at[i].first <= number;
}

uint64_t ranges_size(const struct ranges *set)
{
    uint64_t size = 0;
    array_each (range, set)
        size += (uint64_t)range->last - range->first + 1;
    return size;
}

char *ranges_text(const struct ranges *set)
{
    struct buf text = {0};
    array_each (range, set) {
        buf_separate(&text, ",");
        buf_printf(&text, "%u", range->first);
        if (range->last > range->first)
            buf_printf(&text, "-%u", range->last);
    }
    return buf_take(&text);
}

void ranges_free(struct ranges *set)
{
    free(set->at);
    *set = (struct ranges){0};
}
