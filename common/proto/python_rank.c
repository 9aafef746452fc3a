/* The table of a rank's Python state, and its lookup. */
#include "proto/python_rank.h"

static const char *const place_names[] = {"elsewhere",  "collective", "implicit",
                                          "rendezvous", "loader",     "checkpoint",
                                          "compiler",   "debugger",   "server"};
static const char *const motion_names[] = {"moves", "sleeps", "spins"};

/* clang-format off */
static const struct schema line_schema = SCHEMA(struct python_line,
    {FIELD("file", CHARS, struct python_line, file), .omit_default = true},
    {FIELD("function", CHARS, struct python_line, function), .omit_default = true},
    {FIELD("line", NUMBER, struct python_line, number), .omit_default = true, AT_LEAST(0),
     .limit = INT32_MAX});

#define RANK(key, kind, member) FIELD(key, kind, struct python_rank, member)
const struct schema python_rank_schema = SCHEMA(struct python_rank,
    {RANK("rank", NUMBER, rank), AT_LEAST(0), .limit = INT32_MAX},
    {RANK("place", ENUM, place), ENUM_NAMES(place_names)},
    {RANK("motion", ENUM, motion), ENUM_NAMES(motion_names)},
    {RANK("still", NUMBER, still), AT_LEAST(0), .limit = UINT32_MAX},
    {RANK("call", CHARS, call), .omit_default = true},
    {RANK(NULL, STRUCT, line), .schema = &line_schema},
    {RANK("callers", NUMBER, callers)},
    {RANK("worker_pid", NUMBER, worker_pid), .omit_default = true, AT_LEAST(0), .limit = INT32_MAX},
    {RANK("worker", STRUCT, worker), .schema = &line_schema},
    {RANK("blocked_on", TEXT, blocked_on), .omit_default = true, .limit = 700});
/* clang-format on */

bool python_rank_waits(const struct python_rank *rank)
{
    return rank->motion != PYTHON_MOVES &&
           (rank->place == PYTHON_COLLECTIVE || rank->place == PYTHON_IMPLICIT ||
            rank->place == PYTHON_RENDEZVOUS);
}

static int by_number(const void *a, const void *b)
{
    const struct python_rank *left = a, *right = b;
    return (left->rank > right->rank) - (left->rank < right->rank);
}

void python_ranks_sort(struct python_ranks *ranks)
{
    array_sort(ranks, by_number);
}

const struct python_rank *python_ranks_find(const struct python_ranks *ranks, int64_t number)
{
    struct python_rank key = {.rank = (int)number};
    return ranks->count ? bsearch(&key, ranks->at, ranks->count, sizeof key, by_number) : NULL;
}
