#include "month.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"

#define NODES 1000
#define MODULE_SIZE 20
#define USERS 60
#define WORKS (3 * USERS)
#define BAD_NODES 5
#define TICK (5 * MINUTE)
#define START (20000 * DAY)
#define END (START + 30 * DAY)

/* One user's program. */
struct work {
    size_t size;
    double fails;
    int64_t broken_until;
    bool as_arrays;
};

struct fault {
    double harm;
    int64_t from;
};

struct request {
    size_t which, size, tasks;
};

struct month {
    uint64_t random;
    struct work works[WORKS];
    struct fault nodes[NODES], modules[NODES / MODULE_SIZE];
    int64_t busy_until[NODES];
    struct outcomes outcomes;
    struct request next; /* the head of a queue that never runs dry */
    int64_t now, last_id;
};

/* splitmix64, from 0 up to 1. */
static double draw(struct month *month)
{
    uint64_t z = month->random += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return (double)((z ^ z >> 31) >> 11) / 0x1p53;
}

static size_t below(struct month *month, size_t limit)
{
    return (size_t)(draw(month) * (double)limit);
}

static void invent_works(struct month *month)
{
    for (struct work *work = month->works; work < month->works + WORKS; work++) {
        double kind = draw(month), size = draw(month);
        work->as_arrays = draw(month) < 0.05;
        work->size = work->as_arrays ? 1 : (size_t)1 << (int)(8 * size * size);
        work->fails = kind < 0.03   ? 1
                      : kind < 0.15 ? 0.2 + 0.4 * draw(month)
                                    : 0.01 + 0.09 * draw(month);
    }
}

static struct fault invent_fault(struct month *month)
{
    double harm = 0.25 + 0.65 * draw(month);
    return (struct fault){harm, START + (int64_t)below(month, 20) * DAY};
}

static void plant_faults(struct month *month)
{
    size_t module = below(month, COUNT(month->modules));
    month->modules[module] = invent_fault(month);
    for (int planted = 0; planted < BAD_NODES;) {
        size_t node = below(month, NODES);
        if (node / MODULE_SIZE == module || month->nodes[node].harm > 0)
            continue;
        month->nodes[node] = invent_fault(month);
        planted++;
    }
}

static bool strikes(struct month *month, const struct fault *fault)
{
    return fault->harm > 0 && month->now >= fault->from && draw(month) < fault->harm;
}

/* As Slurm does, it takes the lowest free nodes, so neighbours share most of their jobs. */
static void start_job(struct month *month, size_t which, size_t size, int64_t array, bool will_fail)
{
    const struct work *work = &month->works[which];
    struct outcome *job = array_push(&month->outcomes);
    if (!job)
        abort();
    /* Some programs' names are shared between users. */
    *job = (struct outcome){++month->last_id, (int64_t)which / 3, month->now, array, which % 100};
    job->failed = will_fail || draw(month) < work->fails ||
                  draw(month) > pow(0.999, (double)size) ||
                  (month->now < work->broken_until && draw(month) < 0.9);
    size_t module = NO_MODULE;
    for (size_t node = 0; node < NODES && job->nodes.count < size; node++) {
        if (month->busy_until[node] > month->now)
            continue;
        indexes_add(&job->nodes, node);
        job->failed |= strikes(month, &month->nodes[node]);
        if (module != node / MODULE_SIZE)
            job->failed |= strikes(month, &month->modules[module = node / MODULE_SIZE]);
    }
    double length = -log(1 - draw(month)) * (double)(job->failed ? HOUR : 4 * HOUR);
    array_each (node, &job->nodes)
        month->busy_until[*node] = month->now + 1 + (int64_t)length;
}

static void submit(struct month *month)
{
    double rank = draw(month);
    struct request *next = &month->next;
    next->which = (size_t)(rank * rank * WORKS);
    struct work *work = &month->works[next->which];
    next->size = draw(month) < 0.2 ? (work->size + 1) / 2 : work->size;
    next->tasks = work->as_arrays ? 5 + below(month, 60) : 1;
    if (draw(month) < 0.004)
        work->broken_until = month->now + (int64_t)(1 + below(month, 8)) * HOUR;
}

static void run_tick(struct month *month)
{
    size_t idle = 0;
    for (size_t node = 0; node < NODES; node++)
        idle += month->busy_until[node] <= month->now;
    /* Whoever has a bug tries again and again, and tends to get the same nodes. */
    for (size_t which = 0; which < WORKS; which++) {
        const struct work *work = &month->works[which];
        if (month->now < work->broken_until && work->size <= idle && draw(month) < 0.3) {
            start_job(month, which, work->size, 0, false);
            idle -= work->size;
        }
    }
    for (struct request *next = &month->next; next->size * next->tasks <= idle; submit(month)) {
        int64_t array = next->tasks > 1 ? month->last_id + 1 : 0;
        bool will_fail = array && draw(month) < 0.15;
        for (size_t task = 0; task < next->tasks; task++)
            start_job(month, next->which, next->size, array, will_fail);
        idle -= next->size * next->tasks;
    }
}

static void build_cluster(struct cluster *cluster)
{
    for (size_t i = 0; i < NODES; i++) {
        struct node *node = array_push(&cluster->nodes);
        if (!node || (i % MODULE_SIZE == 0 && !array_push(&cluster->modules)))
            abort();
        snprintf(node->name, sizeof node->name, "n%zu", i + 1);
        node->module = i / MODULE_SIZE;
        indexes_add(&cluster->modules.at[node->module].members, i);
    }
}

static int compare_latest_first(const void *a, const void *b)
{
    return (int)(((const struct outcome *)b)->job - ((const struct outcome *)a)->job);
}

void month_score(uint64_t seed, bool healthy, struct score *score)
{
    struct month month = {.random = seed};
    struct cluster cluster = {0};
    struct suspects suspects = {0};
    build_cluster(&cluster);
    invent_works(&month);
    if (!healthy)
        plant_faults(&month);
    for (month.now = START; month.now < END; month.now += TICK)
        run_tick(&month);
    array_sort(&month.outcomes, compare_latest_first);

    int64_t began = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    suspects_find(&month.outcomes, &cluster, END, &suspects);
    score->slowest = max64(score->slowest, clock_read(CLOCK_PROCESS_CPUTIME_ID) - began);
    score->bad += healthy ? 0 : BAD_NODES + 1;
    score->jobs += month.outcomes.count;
    array_each (job, &month.outcomes)
        score->failed += job->failed;
    array_each (suspect, &suspects) {
        bool is_module = suspect->module != NO_MODULE;
        score->named += is_module ? 1 : suspect->nodes.count;
        score->right += is_module && month.modules[suspect->module].harm > 0;
        array_each (node, &suspect->nodes)
            score->right += !is_module && month.nodes[*node].harm > 0;
    }
    suspects_free(&suspects);
    outcomes_free(&month.outcomes);
    cluster_free(&cluster);
}
