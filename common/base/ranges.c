#include "base/ranges.h"

#include <sched.h>

#include "base/text.h"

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

/* In the order written, so `list` is no set yet. */
static int take_ranges(struct ranges *list, const char *text)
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
        if (!array_push(list))
            return -ENOMEM;
        list->at[list->count - 1] = (struct range){first, last};
        if (!*at)
            return 0;
        if (*at != ',')
            return -EINVAL;
    }
}

static int compare_firsts(const void *a, const void *b)
{
    uint32_t left = ((const struct range *)a)->first, right = ((const struct range *)b)->first;
    return (left > right) - (left < right);
}

/* Added as written, a falling list would take quadratic time. */
int ranges_parse(struct ranges *set, const char *text)
{
    auto_ranges struct ranges list = {0};
    int error = take_ranges(&list, text);
    array_sort(&list, compare_firsts);
    return ranges_add_all(set, &list) < 0 ? -ENOMEM : error;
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

int ranges_add_all(struct ranges *set, const struct ranges *more)
{
    int error = 0;
    for (size_t i = 0; !error && i < more->count; i++)
        error = ranges_add(set, more->at[i].first, more->at[i].last);
    return error;
}

bool ranges_equal(const struct ranges *a, const struct ranges *b)
{
    return a->count == b->count &&
           (!a->count || memcmp(a->at, b->at, a->count * sizeof *a->at) == 0);
}

uint64_t ranges_overlap(const struct ranges *a, const struct ranges *b)
{
    int64_t both = 0;
    for (size_t i = 0, j = 0; i < a->count && j < b->count;
         a->at[i].last < b->at[j].last ? i++ : j++)
        both += max64(
            min64(a->at[i].last, b->at[j].last) - max64(a->at[i].first, b->at[j].first) + 1, 0);
    return (uint64_t)both;
}

struct ranges_label ranges_label(const struct ranges *set)
{
    struct ranges_label label;
    auto_free char *text = ranges_text(set);
    text_set(label.text, text);
    return label;
}

int ranges_of_affinity(struct ranges *cpus, int tid)
{
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(tid, sizeof mask, mask) < 0)
        return -errno;
    for (uint32_t cpu = 0, left = (uint32_t)CPU_COUNT_S(sizeof mask, mask); left; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask)) {
            ranges_add(cpus, cpu, cpu);
            left--;
        }
    }
    return 0;
}

void ranges_add_except(struct ranges *set, const struct ranges *from, const struct ranges *except,
                       uint64_t most)
{
    uint64_t size = ranges_size(set);
    array_each (range, from)
        for (uint64_t number = range->first; number <= range->last && size < most; number++)
            if (!ranges_has(except, (uint32_t)number) && !ranges_has(set, (uint32_t)number) &&
                ranges_add(set, (uint32_t)number, (uint32_t)number) == 0)
                size++;
}
