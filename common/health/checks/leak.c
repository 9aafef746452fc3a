/* Does the system hold more memory in each idle period than in the one before?
 *
 * Each point is the least that was held during one interval. When the list is full,
 * neighbours are merged and the interval doubles, so that slow leaks are found too.
 */
#include "health/check.h"

#define FIRST_INTERVAL (10 * MINUTE)
#define LEAST_POINTS 7
#define LEAST_GROWTH (512 * MB)

/* The memory that the system has held while no job ran. */
struct trend {
    struct trend_point {
        int64_t at, held;
    } points[32];
    size_t count;
    int doublings;
};

static void trend_add(struct trend *trend, int64_t now, int64_t held)
{
    /* Start again when the memory has been released. */
    if (trend->count && held < trend->points[trend->count - 1].held - LEAST_GROWTH)
        *trend = (struct trend){0};
    if (trend->count == COUNT(trend->points)) {
        trend->count /= 2;
        trend->doublings++;
        for (size_t i = 0; i < trend->count; i++)
            trend->points[i] =
                (struct trend_point){trend->points[2 * i].at, min64(trend->points[2 * i].held,
                                                                    trend->points[2 * i + 1].held)};
    }
    struct trend_point *last = trend->count ? &trend->points[trend->count - 1] : NULL;
    if (last && now - last->at < FIRST_INTERVAL << trend->doublings)
        last->held = min64(last->held, held);
    else
        trend->points[trend->count++] = (struct trend_point){now, held};
}

/* A cache that fills and a service that starts grow once; a leak grows in each third. */
static bool keeps_growing(const struct trend_point *first, size_t steps, int64_t total)
{
    int64_t growth = first[steps].held - first->held;
    for (size_t third = 0; third < 3; third++)
        if (first[steps * (third + 1) / 3].held - first[steps * third / 3].held < growth / 8)
            return false;
    return growth >= max64(LEAST_GROWTH, total / 50);
}

static void report(const struct trend_point *first, const struct trend_point *last, int64_t spare,
                   struct findings *out)
{
    int64_t growth = last->held - first->held, span = last->at - first->at;
    int64_t daily = max64((int64_t)((double)growth * DAY / (double)span), 1);
    struct finding *finding =
        findings_add(out, CODE_MEMORY_LEAK, SEVERITY_WARN, BLAME_NODE,
                     "the memory in use between jobs has grown by %s in %s, or %s a day",
                     text_size(growth).text, text_duration(span).text, text_size(daily).text);
    if (spare > 0)
        finding_advise(finding, "At this rate too little is left in %s.",
                       text_duration((min64(spare * 24 / daily, 100000) + 1) * HOUR).text);
    finding_advise(finding, "Look for a system process that grows, or see slabtop.");
    finding_set_number(finding, "growth_bytes", growth);
    finding_set_number(finding, "bytes_per_day", daily);
}

static void run(struct check_pass *pass, struct check_result *result)
{
    if (!pass->state) { /* a one-shot run shows no trend */
        result->status = CHECK_SKIPPED;
        return;
    }
    const struct meminfo *memory = check_meminfo(pass, result);
    if (!memory || check_yields_to_job(pass, result))
        return;
    int64_t held = memory->total - memory->available - memory->shared;
    array_each (process, check_processes(pass))
        held -= process->uid >= FIRST_USER_ID ? process->resident : 0;
    struct trend *trend = check_data(pass);
    trend_add(trend, pass->now, max64(held, 0));
    check_describe(result, "the system holds %s", text_size(max64(held, 0)).text);
    check_measure(result, "memory_idle_use_bytes", NULL, max64(held, 0));

    /* A leak may have begun at any time. */
    for (size_t start = 0; start + LEAST_POINTS <= trend->count; start++) {
        if (!keeps_growing(&trend->points[start], trend->count - 1 - start, memory->total))
            continue;
        report(&trend->points[start], &trend->points[trend->count - 1],
               memory->available - amount_of(pass->config->memory_min, memory->total),
               &result->findings);
        return;
    }
}

const struct check leak_check = {
    .name = "leak",
    .codes = CHECK_CODES(CODE_MEMORY_LEAK),
    .run = run,
    .schedule = CHECK_COSTLY,
    .data_size = sizeof(struct trend),
};
