/* Each model is fitted to the runs by likelihood, less a penalty for its free parameters: which
 * nodes, which size, which rates. */
#include "cli/hunt/sweep.h"

#include <math.h>

#define Z 1.96
#define CLEAR_LEAD 1.5 /* in log-likelihood */
#define MAX_NAMED 8

enum { ANYWHERE, BY_CHANCE, BY_SIZE, BY_NODES, MODELS };

static size_t random_below(uint64_t *state, size_t limit)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)((*state >> 33) % limit);
}

void sweep_plan(const struct node_set *node_set, struct sweep_sizes sizes, int64_t repeat,
                uint64_t seed, struct trials *trials)
{
    auto_free uint32_t *shuffled = xcalloc(node_set->count, sizeof *shuffled);
    for (int64_t round = 0; round < repeat; round++) {
        size_t next = random_below(&seed, node_set->count);
        for (uint32_t i = 0; i < node_set->count; i++) {
            size_t other = round % 2 ? random_below(&seed, i + 1) : i;
            shuffled[i] = shuffled[other];
            shuffled[other] = i;
        }
        for (int64_t size = sizes.first; size <= sizes.last; size += sizes.step) {
            struct trial *trial = array_push(trials);
            for (int64_t i = 0; i < size; i++, next = (next + 1) % node_set->count)
                ranges_add(&trial->nodes, shuffled[next], shuffled[next]);
        }
    }
}

struct interval sweep_interval(size_t failures, size_t runs)
{
    double n = (double)runs, rate = runs ? (double)failures / n : 0;
    if (!runs)
        return (struct interval){0, 1};
    double centre = rate + Z * Z / (2 * n),
           margin = Z * sqrt(rate * (1 - rate) / n + Z * Z / (4 * n * n));
    return (struct interval){fmax((centre - margin) / (1 + Z * Z / n), 0),
                             fmin((centre + margin) / (1 + Z * Z / n), 1)};
}

/* Runs and failures outside some class, and inside it. */
struct table {
    double runs[2], failures[2];
};

static double fit(double failures, double runs)
{
    return (failures > 0 ? failures * log(failures / runs) : 0) +
           (failures < runs ? (runs - failures) * log(1 - failures / runs) : 0);
}

static double fit_table(const struct table *table)
{
    bool worse = table->failures[1] * table->runs[0] > table->failures[0] * table->runs[1];
    return worse ? fit(table->failures[0], table->runs[0]) + fit(table->failures[1], table->runs[1])
                 : -INFINITY;
}

/* The class is the runs that have one of `nodes`, or if that is NULL, at least `size` nodes. */
static struct table tabulate(const struct trials *trials, const struct ranges *nodes, uint64_t size)
{
    struct table table = {0};
    array_each (trial, trials) {
        bool inside =
            nodes ? ranges_overlap(&trial->nodes, nodes) > 0 : ranges_size(&trial->nodes) >= size;
        table.runs[inside]++;
        table.failures[inside] += trial->outcome != OUTCOME_OK;
    }
    return table;
}

static double fit_chance(const struct trials *trials, double *chance)
{
    double best = -INFINITY;
    for (int i = 0; i < 300; i++) {
        double each = 0.9 * pow(0.95, i), sum = 0;
        array_each (trial, trials) {
            double survives = (double)ranges_size(&trial->nodes) * log1p(-each);
            sum += trial->outcome == OUTCOME_OK ? survives : log(-expm1(survives));
        }
        *chance = sum > best ? each : *chance;
        best = fmax(best, sum);
    }
    return best;
}

static double fit_size(const struct trials *trials, uint64_t *size)
{
    auto_ranges struct ranges sizes = {0};
    double best = -INFINITY;
    array_each (trial, trials) {
        uint32_t own = (uint32_t)ranges_size(&trial->nodes);
        if (ranges_has(&sizes, own))
            continue;
        ranges_add(&sizes, own, own);
        struct table table = tabulate(trials, NULL, own);
        *size = fit_table(&table) > best ? own : *size;
        best = fmax(best, fit_table(&table));
    }
    return best - log((double)ranges_size(&sizes));
}

/* Greedily adds the node or module that improves the fit most, while the gain exceeds the penalty.
 */
static double fit_nodes(const struct node_set *node_set, const struct trials *trials,
                        struct ranges *named)
{
    double best = -INFINITY, penalty = log(2.0 * (double)node_set->count);
    for (int count = 1; count <= MAX_NAMED && node_set->count; count++) {
        struct range chosen = {1, 0};
        for (uint32_t i = 0; i < 2 * node_set->count; i++) {
            const struct node_set_entry *node = &node_set->at[i % node_set->count];
            struct range candidate = i < node_set->count ? (struct range){i, i}
                                                         : (struct range){node->first, node->last};
            auto_ranges struct ranges nodes = {0};
            if (i >= node_set->count &&
                (node->first != i % node_set->count || node->first == node->last))
                continue;
            ranges_add_all(&nodes, named);
            ranges_add(&nodes, candidate.first, candidate.last);
            struct table table = tabulate(trials, &nodes, 0);
            chosen = fit_table(&table) - count * penalty > best ? candidate : chosen;
            best = fmax(best, fit_table(&table) - count * penalty);
        }
        if (chosen.first > chosen.last)
            break;
        ranges_add(named, chosen.first, chosen.last);
    }
    return best;
}

static void blame_nodes(const struct node_set *node_set, const struct trials *trials,
                        const struct ranges *named, struct findings *out)
{
    auto_free char *nodes = node_set_hostlist(node_set, named);
    struct table table = tabulate(trials, named, 0);
    struct finding *finding =
        findings_add(out, CODE_SWEEP_NODES, SEVERITY_FAIL,
                     node_set_is_module(node_set, named) ? BLAME_MODULE : BLAME_NODE,
                     "particular nodes explain the failures: %.0f of %.0f runs failed with %s, and "
                     "%.0f of %.0f without",
                     table.failures[1], table.runs[1], nodes, table.failures[0], table.runs[0]);
    finding_set_nodes(finding, nodes);
    finding_advise(finding, "Run with --exclude=%s, and confirm it with `rollcall hunt`.", nodes);
}

void sweep_conclude(const struct node_set *node_set, const struct trials *trials,
                    struct findings *out)
{
    static const char *const explanations[MODELS] = {
        "a rate that size does not change", "a chance for each node", "a size past which it fails",
        "particular nodes"};
    auto_ranges struct ranges named = {0};
    struct table all = tabulate(trials, NULL, 0);
    double runs = all.runs[1], failures = all.failures[1], chance = 0;
    uint64_t size = 0;
    if (failures == 0) {
        findings_add(out, CODE_SWEEP_CLEAN, SEVERITY_INFO, BLAME_UNKNOWN,
                     "none of %.0f runs failed, so the rate is under %.1f%%", runs,
                     100 * sweep_interval(0, trials->count).high);
        return;
    }
    double second_rate = log(runs) / 2;
    double scores[MODELS] = {fit(failures, runs), fit_chance(trials, &chance),
                             fit_size(trials, &size) - second_rate,
                             fit_nodes(node_set, trials, &named) - second_rate};
    int best = ANYWHERE, next = BY_CHANCE;
    for (int model = BY_CHANCE; model < MODELS; model++) {
        next = scores[model] > scores[best] ? best : scores[model] > scores[next] ? model : next;
        best = scores[model] > scores[best] ? model : best;
    }
    struct table by_size = tabulate(trials, NULL, size);
    struct finding *finding = NULL;
    if (failures < runs && scores[best] - scores[next] < CLEAR_LEAD)
        finding_advise(findings_add(out, CODE_SWEEP_UNCLEAR, SEVERITY_FAIL, BLAME_UNKNOWN,
                                    "%.0f of %.0f runs failed, which fits %s and %s alike",
                                    failures, runs, explanations[best], explanations[next]),
                       "Run it with a larger --repeat, and more nodes than the largest size.");
    else if (best == ANYWHERE || failures == runs)
        findings_add(out, CODE_SWEEP_ANYWHERE, SEVERITY_FAIL, BLAME_JOB,
                     "%.0f of %.0f runs failed, whatever their size and nodes", failures, runs);
    else if (best == BY_NODES)
        blame_nodes(node_set, trials, &named, out);
    else if (best == BY_SIZE)
        finding = findings_add(out, CODE_SWEEP_SIZE, SEVERITY_FAIL, BLAME_UNKNOWN,
                               "it fails by size, on any set of nodes: %.0f of %.0f runs from %llu "
                               "nodes up, and %.0f of %.0f below",
                               by_size.failures[1], by_size.runs[1], (unsigned long long)size,
                               by_size.failures[0], by_size.runs[0]);
    else
        finding_set_number(
            findings_add(
                out, CODE_SWEEP_CHANCE, SEVERITY_FAIL, BLAME_SITE,
                "each node adds a chance of about %.2g%% that a run fails, and no node stands out",
                100 * chance),
            "per_million", (int64_t)(chance * 1e6));
    finding_set_number(finding, "size", (int64_t)size);
    finding_advise(finding, "Look for a limit that grows with the job: connections, open files, "
                            "locked memory, a launcher's timeout.");
}
