/* A logistic model: a job's log-odds of failing are a sum of effects, one for each class that it
 * falls in. A normal prior keeps the effects of small classes small. */
#include "hub/suspects/chance.h"

#include <math.h>

#define ROUNDS 12
#define MIN_CHANCE 0.01
#define MAX_CHANCE 0.999
#define SESSION (6 * HOUR)

enum factor {
    BY_SIZE,
    BY_USER,
    BY_PROGRAM,
    BY_WORK,    /* one user's program */
    BY_SCALE,   /* one user's program at one size */
    BY_SESSION, /* one user's program within a few hours: a bug stays until it is fixed */
    BY_RETRY,   /* whether the user's program failed the time before */
    BY_HOUR,    /* an outage fails jobs everywhere */
    BY_ARRAY,   /* no effect: it only numbers the arrays */
    FACTORS,
};

/* One over the prior's variance. */
static const double prior_precision[BY_ARRAY] = {
    [BY_SIZE] = 0.1, [BY_USER] = 2,    [BY_PROGRAM] = 2, [BY_WORK] = 1,
    [BY_SCALE] = 3,  [BY_SESSION] = 1, [BY_RETRY] = 0.5, [BY_HOUR] = 4,
};

struct row {
    uint32_t class[FACTORS];
    double weight, logit;
    double residual, variance, leverage;
};

/* One for each class of the factor being fitted. */
struct sum {
    double slope, curvature;
};

struct keyed {
    uint64_t key;
    size_t job;
};

static uint64_t mix(uint64_t key, int64_t more)
{
    return text_hash(key, &more, sizeof more);
}

static uint64_t key_of(const struct outcome *job, size_t position, enum factor factor)
{
    uint64_t work = mix(job->program, job->uid);
    int64_t size = 64 - __builtin_clzll(job->nodes.count | 1);
    switch (factor) {
    case BY_SIZE:
        return (uint64_t)size;
    case BY_USER:
        return (uint64_t)job->uid;
    case BY_PROGRAM:
        return job->program;
    case BY_SCALE:
        return mix(work, size);
    case BY_SESSION:
        return mix(work, job->started / SESSION);
    case BY_HOUR:
        return (uint64_t)(job->started / HOUR);
    case BY_ARRAY:
        return job->array ? mix(mix(TEXT_HASH_START, job->array), job->uid) : position;
    default:
        return work;
    }
}

static int compare_keyed(const void *a, const void *b)
{
    const struct keyed *left = a, *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return (left->job > right->job) - (left->job < right->job);
}

/* Returns how many classes there are, at most. */
static size_t classify(const struct outcomes *outcomes, enum factor factor, struct keyed *keyed,
                       struct row *rows)
{
    for (size_t i = 0; i < outcomes->count; i++)
        keyed[i] = (struct keyed){key_of(&outcomes->at[i], i, factor), i};
    qsort(keyed, outcomes->count, sizeof *keyed, compare_keyed);
    uint32_t class = 0;
    for (size_t i = 0; i < outcomes->count; i++) {
        bool last = i + 1 == outcomes->count || keyed[i + 1].key != keyed[i].key;
        rows[keyed[i].job].class[factor] =
            factor == BY_RETRY ? !last && outcomes->at[keyed[i + 1].job].failed : class;
        class += last;
    }
    return class + 1;
}

static double logistic(double logit)
{
    return 1 / (1 + exp(-logit));
}

/* One bounded Newton step for each class of one factor. */
static void newton_step(const struct outcomes *outcomes, const struct odds *odds,
                        enum factor factor, size_t classes, struct row *rows, double *effects,
                        struct sum *sums)
{
    for (size_t i = 0; i < classes; i++)
        sums[i] = (struct sum){-prior_precision[factor] * effects[i], prior_precision[factor]};
    for (size_t i = 0; i < outcomes->count; i++) {
        struct sum *sum = &sums[rows[i].class[factor]];
        double chance = logistic(rows[i].logit);
        /* How likely it is that the job would have failed on healthy nodes too. */
        double own = outcomes->at[i].failed ? chance / (1 - (1 - chance) * odds[i].survival) : 0;
        rows[i].residual = rows[i].weight * (own - chance);
        rows[i].variance = rows[i].weight * chance * (1 - chance);
        sum->slope += rows[i].residual;
        sum->curvature += rows[i].variance;
    }
    for (size_t i = 0; i < classes; i++) {
        sums[i].slope = fmax(-1, fmin(1, sums[i].slope / sums[i].curvature));
        effects[i] += sums[i].slope;
    }
    for (struct row *row = rows; row < rows + outcomes->count; row++) {
        const struct sum *sum = &sums[row->class[factor]];
        row->logit += sum->slope;
        row->leverage = (factor ? row->leverage : 0) + 1 / (sum->curvature - row->variance);
    }
}

void chance_fit(const struct outcomes *outcomes, struct odds *odds)
{
    size_t size = outcomes->count + 1;
    auto_free struct row *rows = xcalloc(size, sizeof *rows);
    auto_free struct keyed *keyed = xcalloc(size, sizeof *keyed);
    auto_free struct sum *sums = xcalloc(size, sizeof *sums);
    auto_free double *effects = xcalloc(size * BY_ARRAY, sizeof *effects);
    auto_free struct {
        double tasks, failed;
    } *arrays = xcalloc(size, sizeof *arrays);
    size_t classes[FACTORS];
    for (enum factor factor = 0; factor < FACTORS; factor++)
        classes[factor] = classify(outcomes, factor, keyed, rows);
    for (size_t i = 0; i < outcomes->count; i++) {
        arrays[rows[i].class[BY_ARRAY]].tasks++;
        arrays[rows[i].class[BY_ARRAY]].failed += outcomes->at[i].failed;
    }
    for (size_t i = 0; i < outcomes->count; i++)
        rows[i].weight = 1 / arrays[rows[i].class[BY_ARRAY]].tasks;
    for (int round = 0; round < ROUNDS; round++)
        for (enum factor factor = 0; factor < BY_ARRAY; factor++)
            newton_step(outcomes, odds, factor, classes[factor], rows, effects + factor * size,
                        sums);

    for (size_t i = 0; i < outcomes->count; i++) {
        size_t array = rows[i].class[BY_ARRAY];
        /* A task is no less likely to fail than the rest of its array. */
        double siblings =
            (arrays[array].failed - outcomes->at[i].failed) / fmax(arrays[array].tasks - 1, 1);
        /* Leave the job's own outcome out, or each failure would partly explain itself. */
        double held_out = logistic(rows[i].logit - rows[i].residual * rows[i].leverage);
        odds[i].chance = fmin(fmax(fmax(held_out, siblings), MIN_CHANCE), MAX_CHANCE);
        odds[i].user = rows[i].class[BY_USER];
        odds[i].array = array;
    }
}
