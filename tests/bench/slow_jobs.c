#include "slow_jobs.h"

#include "base/alloc.h"
#include "node/ranks/wait_counts.h"

#define EPOCH_US INT64_C(1700000000000000)
#define STAGES 4

/* A number from 0 to 1 that depends only on the arguments. */
static double draw(uint64_t seed, uint64_t a, uint64_t b)
{
    uint64_t mixed = seed * 1000003 + a;
    for (int round = 0; round < 4; round++) {
        mixed = (mixed + b + 1) * UINT64_C(0xbf58476d1ce4e5b9);
        mixed ^= mixed >> 31;
    }
    return (double)(mixed >> 11) / (double)(UINT64_C(1) << 53);
}

struct slow_job slow_job_random(enum job_shape shape, int size, uint64_t seed)
{
    bool straggles = shape < SHAPE_BALANCED;
    return (struct slow_job){.shape = shape,
                             .seed = seed,
                             .size = size,
                             .ranks_per_node = (int)max64(1, min64(size / 8, 128)),
                             .duration = shape == SHAPE_LATE_ONSET ? 150 * SECOND : 29 * SECOND,
                             .period_us = INT64_C(1000) * (1 + (int)(4 * draw(seed, 1, 0)))
                                          << (int)(9 * draw(seed, 2, 0)),
                             .slowdown = straggles ? 1.25 : 1.25 + draw(seed, 3, 0),
                             .communication = 0.02 + 0.23 * draw(seed, 4, 0),
                             .noise = 0.1 * draw(seed, 5, 0)};
}

static struct range choose_slow(const struct slow_job *job)
{
    int width = job->shape == SHAPE_SLOW_NODE     ? job->ranks_per_node
                : job->shape == SHAPE_SLOW_MODULE ? 2 * job->ranks_per_node
                : job->shape >= SHAPE_PIPELINE    ? job->size / STAGES
                                                  : 1;
    int places = job->size / width, place = (int)(draw(job->seed, 6, 0) * places);
    if (job->shape == SHAPE_TWO_WAY_PIPELINE)
        place = places - 1;
    else if (job->shape >= SHAPE_BALANCED && job->shape != SHAPE_PIPELINE)
        place = 0;
    return (struct range){(uint32_t)(place * width), (uint32_t)((place + 1) * width - 1)};
}

/* Writes what the rank is doing, `time` microseconds into the job. */
static void write_call(const struct slow_job *job, uint32_t rank, int64_t time,
                       struct page_call *call)
{
    enum job_shape shape = job->shape;
    int64_t serial = shape == SHAPE_SERIAL_START
                         ? (int64_t)(draw(job->seed, 7, 0) * 1000 * (double)job->duration)
                         : 0;
    bool chosen = rank >= job->slow.first && rank <= job->slow.last;
    bool uneven =
        shape == SHAPE_LATE_ONSET
            ? time / 1000 > job->duration - 30 * SECOND
            : shape != SHAPE_BALANCED && shape != SHAPE_SERIAL_START && shape != SHAPE_IDLE_MASTER;
    uint64_t iteration = (uint64_t)(max64(time - serial, 0) / job->period_us);
    double luck = draw(job->seed, 10 + rank, 0) + 2 * draw(job->seed, 10 + rank, 1 + iteration);
    double work = (1 - job->communication) * (1 - job->noise * luck / 3);
    uint64_t calls = 4;
    if (uneven && !chosen)
        work /= job->slowdown;
    if (chosen && shape == SHAPE_IDLE_MASTER)
        work /= 20;
    if (chosen && (shape == SHAPE_IDLE_MASTER || shape == SHAPE_BUSY_MASTER))
        calls *= (uint64_t)job->size - 1;
    if (shape >= SHAPE_PIPELINE && (int)rank / (job->size / STAGES) % (STAGES - 1) == 0)
        calls /= 2;
    bool waits =
        time < serial ? !chosen : (double)(time % job->period_us) > work * (double)job->period_us;
    *call = (struct page_call){
        .progress = iteration * calls,
        .state = waits ? INSIDE : OUTSIDE,
        .op_count = 1,
        .ops = {{.kind = OP_COLLECTIVE, .peer = shape == SHAPE_BROADCASTING_MASTER ? 0 : ANYONE}}};
}

static void run_node(const struct slow_job *job, int node, struct step_timing *timing)
{
    struct wait_counts counts = {.world = "step-0", .size = job->size};
    auto_free struct page_head *pages = xcalloc((size_t)job->ranks_per_node, sizeof *pages);
    int64_t start = EPOCH_US + (int64_t)(draw(job->seed, 8, 0) * 1e9);
    for (int i = 0, rank = node * job->ranks_per_node; i < job->ranks_per_node && rank < job->size;
         i++, rank++) {
        int stage = job->shape == SHAPE_PIPELINE ? rank / (job->size / STAGES) : -1;
        pages[i].phase = PHASE_RUN;
        *(struct rank_counts *)xalloc(array_push(&counts.ranks)) =
            (struct rank_counts){.page = &pages[i],
                                 .number = rank,
                                 .flow = stage == 0            ? FLOW_SOURCE
                                         : stage == STAGES - 1 ? FLOW_SINK
                                                               : FLOW_BOTH};
    }
    /* A node notices its ranks within a second. */
    int64_t now = start + (int64_t)(draw(job->seed, 9, (uint64_t)node) * 1e6);
    while ((now = wait_counts_next_sample(now)) < start + 1000 * job->duration) {
        for (size_t i = 0; i < counts.ranks.count; i++)
            write_call(job, (uint32_t)counts.ranks.at[i].number, now - start, pages[i].calls);
        wait_counts_sample(&counts, now / 1000, 0);
    }
    wait_counts_summarize(&counts, timing);
    free(counts.ranks.at);
}

void slow_job_run(struct slow_job *job)
{
    int nodes = (job->size + job->ranks_per_node - 1) / job->ranks_per_node;
    job->slow = choose_slow(job);
    job->timings = xcalloc((size_t)nodes, sizeof *job->timings);
    job->world.running = true;
    for (int node = 0; node < nodes; node++) {
        run_node(job, node, &job->timings[node]);
        names_printf(&job->names, "n%d", node + 1);
        names_printf(&job->names, "m%d", node / 2 + 1);
        char **names = job->names.at + job->names.count - 2;
        *(struct node_timing *)xalloc(array_push(&job->world)) =
            (struct node_timing){names[0], names[1], &job->timings[node]};
    }
}

void slow_job_free(struct slow_job *job)
{
    for (size_t i = 0; i < job->world.count; i++)
        codec_free(&step_timing_schema, &job->timings[i]);
    free(job->timings);
    free(job->world.at);
    names_free(&job->names);
}
