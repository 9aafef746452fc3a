#include "job/waiting_map.h"

#include "base/alloc.h"

/* In thousandths, or -1 without samples. */
static int64_t recent_waiting(const struct rank_timing *rank)
{
    double waiting = 0, total = 0;
    for (size_t window = 0; window < TIMING_WINDOWS; window++) {
        int samples;
        double share = rank_timing_window(rank, SERIES_RECENT, window, &samples);
        waiting += share * samples;
        total += samples;
    }
    return total > 0 ? (int64_t)(1000 * waiting / total) : -1;
}

char *waiting_map_make(const struct node_timings *world, bool recent, int64_t most)
{
    int64_t size = 0;
    array_each (node, world)
        if (node->timing->ranks.count)
            size = max64(size, min64(node->timing->size, most));
    if (size <= 0)
        return NULL;
    char *cells = xcalloc((size_t)size + 1, 1);
    memset(cells, WAITING_UNKNOWN, (size_t)size);
    array_each (node, world) {
        array_each (rank, &node->timing->ranks) {
            int64_t waiting = recent ? recent_waiting(rank) : rank->waiting;
            if (rank->rank >= 0 && rank->rank < size && waiting >= 0)
                cells[rank->rank] = (char)('0' + min64(waiting / 100, 9));
        }
    }
    return cells;
}

char waiting_map_fold(const char *cells, size_t count)
{
    for (int digit = '0'; digit <= '9'; digit++)
        if (memchr(cells, digit, count))
            return (char)digit;
    return WAITING_UNKNOWN;
}
