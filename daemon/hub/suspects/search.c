/* A candidate is a node or a module. The hypothesis for each is that, from some time on, it has
 * made a share of its jobs fail, on top of their own probability of failing. Its strength is the
 * log-likelihood ratio against a healthy candidate.
 *
 * The search is greedy: the strongest is named first, and the failures that it explains are then
 * discounted, so that candidates which only shared its jobs drop out.
 *
 * Bad nodes inflate the estimated failure rates of the programs that ran on them. So the search
 * first runs with a lower threshold, and the rates are fitted again without what that explains.
 */
#include <math.h>

#include "hub/suspects/chance.h"

/* A healthy candidate reaches a likelihood ratio of R at most once in R times, so the threshold is
 * the number of hypotheses over this. It is strict because the failure rates are only estimates. */
#define FALSE_ALARM 0.001
/* Strengths that are this close are indistinguishable: a ratio of 4. */
#define MARGIN 1.4
#define MAX_SUSPECTS 100
#define REFITS 2
#define REFIT_THRESHOLD 0.45

/* The shares of its jobs that a bad candidate may fail. */
static const double fail_rates[] = {0.12, 0.25, 0.45, 0.7, 0.95};

struct exposure {
    uint32_t job;
    float share; /* an array's tasks on one candidate add up to one job */
};

struct candidate {
    struct {
        struct exposure *at; /* the latest first */
        size_t count;
    } exposures;
    bool named;

    /* Its best hypothesis. */
    double strength;
    size_t fail_rate, span; /* a row of `fail_rates`; how many of the exposures it covers */
    bool significant;
};

struct job {
    double weight, chance;
    double gain[COUNT(fail_rates)];
};

struct search {
    const struct outcomes *outcomes;
    const struct cluster *cluster;
    struct odds *odds;
    struct job *jobs;
    struct candidate *candidates; /* the nodes, then the modules */
    size_t candidate_count;
    double threshold;
    double *tally; /* by user or by array; all zero between uses */
};

static void set_chance(struct search *search, size_t position, double chance)
{
    struct job *job = &search->jobs[position];
    job->chance = chance;
    for (size_t i = 0; i < COUNT(fail_rates); i++)
        job->gain[i] = job->weight * log(search->outcomes->at[position].failed
                                             ? (1 - (1 - chance) * (1 - fail_rates[i])) / chance
                                             : 1 - fail_rates[i]);
}

static void add_exposure(struct candidate *candidate, size_t job)
{
    if (!candidate->exposures.count ||
        candidate->exposures.at[candidate->exposures.count - 1].job != job)
        array_push(&candidate->exposures)->job = (uint32_t)job;
}

/* The whole job is ignored, or its failure would be blamed on its other nodes. */
static bool predates_repair(const struct cluster *cluster, const struct outcome *outcome)
{
    array_each (node, &outcome->nodes)
        if (outcome->started <= cluster->nodes.at[*node].hold.repaired_at)
            return true;
    return false;
}

static void add_job(struct search *search, size_t job)
{
    const struct cluster *cluster = search->cluster;
    array_each (node, &search->outcomes->at[job].nodes) {
        add_exposure(&search->candidates[*node], job);
        for (size_t module = cluster->nodes.at[*node].module; module != NO_MODULE;
             module = module_above(cluster, module))
            add_exposure(&search->candidates[cluster->nodes.count + module], job);
    }
}

static void share_arrays(struct search *search, struct candidate *candidate)
{
    array_each (exposure, &candidate->exposures)
        search->tally[search->odds[exposure->job].array]++;
    array_each (exposure, &candidate->exposures)
        exposure->share = (float)(1 / search->tally[search->odds[exposure->job].array]);
    array_each (exposure, &candidate->exposures)
        search->tally[search->odds[exposure->job].array] = 0;
}

/* The largest contribution of any one user's jobs to the strength. */
static double largest_user_share(struct search *search, const struct candidate *candidate)
{
    const struct exposure *first = candidate->exposures.at, *end = first + candidate->span;
    double most = 0;
    for (const struct exposure *exposure = first; exposure < end; exposure++)
        search->tally[search->odds[exposure->job].user] +=
            exposure->share * search->jobs[exposure->job].gain[candidate->fail_rate];
    for (const struct exposure *exposure = first; exposure < end; exposure++) {
        double *sum = &search->tally[search->odds[exposure->job].user];
        most = fmax(most, *sum);
        *sum = 0;
    }
    return most;
}

/* In an outage every candidate looks bad. So its excess failure rate must be twice that of the jobs
 * that ran elsewhere at the time. */
static bool stands_out(const struct search *search, const struct candidate *candidate)
{
    const struct exposure *exposure = candidate->exposures.at;
    if (!exposure)
        return false;
    const struct exposure *last = exposure + candidate->span - 1;
    double lost[2] = {0}, exposed[2] = {0};
    for (size_t job = exposure->job; job <= last->job; job++) {
        bool here = job == exposure->job;
        lost[here] += search->outcomes->at[job].failed - search->jobs[job].chance;
        exposed[here] += 1 - search->jobs[job].chance;
        exposure += here;
    }
    return lost[true] * exposed[false] >= 2 * lost[false] * exposed[true];
}

static void score(struct search *search, struct candidate *candidate)
{
    double sums[COUNT(fail_rates)] = {0}, total = 0;
    /* A penalty for choosing the onset time. Nearby times give much the same hypothesis, so there
     * are about log2(jobs) independent choices. */
    double onset = log(log2((double)candidate->exposures.count + 2));
    candidate->strength = 0;
    candidate->span = 0;
    for (size_t i = 0; !candidate->named && i < candidate->exposures.count; i++) {
        const struct exposure *exposure = &candidate->exposures.at[i];
        for (size_t fail_rate = 0; fail_rate < COUNT(fail_rates); fail_rate++) {
            sums[fail_rate] += exposure->share * search->jobs[exposure->job].gain[fail_rate];
            double strength = sums[fail_rate] - (i + 1 < candidate->exposures.count ? onset : 0);
            if (strength <= candidate->strength)
                continue;
            candidate->strength = strength;
            candidate->fail_rate = fail_rate;
            candidate->span = i + 1;
            total = sums[fail_rate];
        }
    }
    candidate->significant =
        candidate->strength >= search->threshold &&
        total - largest_user_share(search, candidate) >= search->threshold / 2 &&
        stands_out(search, candidate);
}

static void discount_failures(struct search *search, const struct candidate *candidate)
{
    for (size_t i = 0; i < candidate->span; i++) {
        size_t job = candidate->exposures.at[i].job;
        search->odds[job].survival *= 1 - fail_rates[candidate->fail_rate];
        set_chance(search, job,
                   1 - (1 - search->jobs[job].chance) * (1 - fail_rates[candidate->fail_rate]));
    }
}

static const struct indexes *members_of(const struct search *search, const struct candidate *module)
{
    size_t position = (size_t)(module - search->candidates) - search->cluster->nodes.count;
    return &search->cluster->modules.at[position].members;
}

static bool is_node(const struct search *search, const struct candidate *candidate)
{
    return candidate < search->candidates + search->cluster->nodes.count;
}

static size_t size_of(const struct search *search, const struct candidate *candidate)
{
    return is_node(search, candidate) ? 1 : members_of(search, candidate)->count;
}

/* The smallest of the candidates that are indistinguishable from the strongest. */
static struct candidate *choose(struct search *search)
{
    struct candidate *best = NULL, *end = search->candidates + search->candidate_count;
    for (struct candidate *candidate = search->candidates; candidate < end; candidate++)
        if (candidate->significant && (!best || candidate->strength > best->strength))
            best = candidate;
    struct candidate *chosen = best;
    for (struct candidate *candidate = search->candidates; best && candidate < end; candidate++) {
        size_t size = size_of(search, candidate), least = size_of(search, chosen);
        if (candidate->significant && candidate->strength >= best->strength - MARGIN &&
            (size < least || (size == least && candidate->strength > chosen->strength)))
            chosen = candidate;
    }
    return chosen;
}

static void count_evidence(struct search *search, const struct candidate *candidate,
                           struct suspect *suspect)
{
    const struct exposure *first = candidate->exposures.at, *end = first + candidate->span;
    size_t examples = 0;
    suspect->strength = candidate->strength;
    for (const struct exposure *exposure = first; exposure < end; exposure++) {
        const struct outcome *outcome = &search->outcomes->at[exposure->job];
        suspect->jobs += exposure->share;
        suspect->expected += exposure->share * search->jobs[exposure->job].chance;
        suspect->since = outcome->started;
        if (!outcome->failed)
            continue;
        suspect->failed += exposure->share;
        suspect->users += search->tally[search->odds[exposure->job].user]++ == 0;
        if (examples < COUNT(suspect->examples))
            suspect->examples[examples++] = outcome->job;
    }
    for (const struct exposure *exposure = first; exposure < end; exposure++)
        search->tally[search->odds[exposure->job].user] = 0;
}

static bool is_within(const struct search *search, const struct candidate *module, size_t node)
{
    const struct cluster *cluster = search->cluster;
    size_t wanted = (size_t)(module - search->candidates) - cluster->nodes.count;
    size_t above = cluster->nodes.at[node].module;
    while (above != NO_MODULE && above != wanted)
        above = module_above(cluster, above);
    return above == wanted;
}

/* Whether the jobs of `other` hold most of the failures that the hypothesis rests on. */
static bool shares_failures(const struct search *search, const struct candidate *candidate,
                            const struct candidate *other)
{
    size_t failed = 0, shared = 0, at = 0;
    for (size_t i = 0; i < candidate->span; i++) {
        uint32_t job = candidate->exposures.at[i].job;
        while (at < other->exposures.count && other->exposures.at[at].job < job)
            at++;
        if (!search->outcomes->at[job].failed)
            continue;
        failed++;
        shared += at < other->exposures.count && other->exposures.at[at].job == job;
    }
    return 2 * shared > failed;
}

/* Indistinguishable nodes are named together, and as a module if they form one. */
static void name_suspect(struct search *search, struct candidate *candidate,
                         struct suspect *suspect)
{
    const struct cluster *cluster = search->cluster;
    struct candidate *modules = search->candidates + cluster->nodes.count;
    suspect->module = is_node(search, candidate) ? NO_MODULE : (size_t)(candidate - modules);
    for (size_t node = 0; node < cluster->nodes.count; node++) {
        struct candidate *other = &search->candidates[node];
        bool included = is_node(search, candidate)
                            ? other->strength >= candidate->strength - MARGIN &&
                                  shares_failures(search, candidate, other)
                            : is_within(search, candidate, node);
        if (included)
            indexes_add(&suspect->nodes, node);
        other->named |= included;
    }
    candidate->named = true;
    for (size_t i = 0; suspect->nodes.count > 1 && i < cluster->modules.count; i++) {
        const struct indexes *members = &cluster->modules.at[i].members;
        if (suspect->module == NO_MODULE && members->count == suspect->nodes.count &&
            memcmp(members->at, suspect->nodes.at, members->count * sizeof(size_t)) == 0) {
            suspect->module = i;
            modules[i].named = true;
        }
    }
}

static void refit(struct search *search)
{
    chance_fit(search->outcomes, search->odds);
    for (size_t i = 0; i < search->outcomes->count; i++) {
        set_chance(search, i, search->odds[i].chance);
        search->odds[i].survival = 1;
    }
}

static void prepare(struct search *search, int64_t now)
{
    const struct outcomes *outcomes = search->outcomes;
    for (size_t i = 0; i < outcomes->count; i++) {
        double age = (double)max64(now - outcomes->at[i].started - EVIDENCE_FRESH, 0);
        search->jobs[i].weight = exp2(-age / (double)EVIDENCE_HALF_LIFE);
        search->odds[i].survival = 1;
        if (!predates_repair(search->cluster, &outcomes->at[i]))
            add_job(search, i);
    }
    refit(search);
    for (size_t i = 0; i < search->candidate_count; i++)
        share_arrays(search, &search->candidates[i]);
}

static void pick(struct search *search, double threshold, struct suspects *out)
{
    search->threshold = threshold;
    for (size_t i = 0; i < search->candidate_count; i++)
        search->candidates[i].named = false;
    while (out->count < MAX_SUSPECTS) {
        /* Explaining failures only ever weakens the other candidates. */
        for (size_t i = 0; i < search->candidate_count; i++)
            if (!out->count || search->candidates[i].strength >= threshold - MARGIN)
                score(search, &search->candidates[i]);
        struct candidate *candidate = choose(search);
        if (!candidate)
            break;
        struct suspect *suspect = array_push(out);
        name_suspect(search, candidate, suspect);
        count_evidence(search, candidate, suspect);
        discount_failures(search, candidate);
    }
}

void suspects_find(const struct outcomes *outcomes, const struct cluster *cluster, int64_t now,
                   struct suspects *out)
{
    size_t count = cluster->nodes.count + cluster->modules.count;
    auto_free struct odds *odds = xcalloc(outcomes->count + 1, sizeof *odds);
    auto_free struct job *jobs = xcalloc(outcomes->count + 1, sizeof *jobs);
    auto_free double *tally = xcalloc(outcomes->count + 1, sizeof *tally);
    auto_free struct candidate *candidates = xcalloc(count + 1, sizeof *candidates);
    struct search search = {outcomes, cluster, odds, jobs, candidates, count, .tally = tally};
    size_t hypotheses = (count + 1) * COUNT(fail_rates);
    double threshold = log((double)hypotheses / FALSE_ALARM);
    prepare(&search, now);
    for (int i = 0; i < REFITS; i++) {
        CLEANUP(suspects_free) struct suspects likely = {0};
        pick(&search, REFIT_THRESHOLD * threshold, &likely);
        if (!likely.count)
            break;
        refit(&search);
    }
    pick(&search, threshold, out);
    for (size_t i = 0; i < count; i++)
        free(candidates[i].exposures.at);
}

void suspects_free(struct suspects *suspects)
{
    array_each (suspect, suspects)
        free(suspect->nodes.at);
    free(suspects->at);
    *suspects = (struct suspects){0};
}

void outcomes_free(struct outcomes *outcomes)
{
    array_each (outcome, outcomes)
        free(outcome->nodes.at);
    free(outcomes->at);
    *outcomes = (struct outcomes){0};
}
