#include "proto/reply_performance.h"

/* clang-format off */
static const struct schema slowest_rank_schema = SCHEMA(struct slowest_rank,
    {MEMBER(slowest_rank, NUMBER, rank)},
    {MEMBER(slowest_rank, TEXT, node)},
    {MEMBER(slowest_rank, NUMBER, percent)});

static const struct schema waiting_use_schema = SCHEMA(struct waiting_use,
    {MEMBER(waiting_use, TEXT, library)},
    {MEMBER(waiting_use, NUMBER, duration)},
    {MEMBER(waiting_use, NUMBER, size)},
    {MEMBER(waiting_use, NUMBER, sampled_ranks)},
    {MEMBER(waiting_use, NUMBER, percent)},
    {MEMBER(waiting_use, NUMBER, median_percent)},
    {MEMBER(waiting_use, LIST, slowest), .schema = &slowest_rank_schema},
    {MEMBER(waiting_use, TEXT, map)},
    {MEMBER(waiting_use, NUMBER, ranks_per_cell)});

static const struct schema cpus_use_schema = SCHEMA(struct cpus_use,
    {MEMBER(cpus_use, NUMBER, duration)},
    {MEMBER(cpus_use, NUMBER, nodes)},
    {MEMBER(cpus_use, NUMBER, cores)},
    {MEMBER(cpus_use, NUMBER, percent)},
    {MEMBER(cpus_use, NUMBER, idle_cores)});

static const struct schema gpus_use_schema = SCHEMA(struct gpus_use,
    {MEMBER(gpus_use, NUMBER, requested)},
    {MEMBER(gpus_use, NUMBER, idle)},
    {MEMBER(gpus_use, TEXT, idle_nodes)});

static const struct schema memory_use_schema = SCHEMA(struct memory_use,
    {MEMBER(memory_use, TEXT, node)},
    {MEMBER(memory_use, NUMBER, peak_bytes)},
    {MEMBER(memory_use, NUMBER, requested_bytes), .omit_default = true});

const struct schema performance_schema = SCHEMA(struct performance,
    {MEMBER(performance, NAMES, lines)},
    {MEMBER(performance, STRUCT, waiting), .schema = &waiting_use_schema, .omit_default = true},
    {MEMBER(performance, STRUCT, cpus), .schema = &cpus_use_schema, .omit_default = true},
    {MEMBER(performance, STRUCT, gpus), .schema = &gpus_use_schema, .omit_default = true},
    {MEMBER(performance, STRUCT, memory), .schema = &memory_use_schema, .omit_default = true});
/* clang-format on */
