/* A place is a node or a module. The case against one is that, from some time on, it has killed a
 * share of the jobs that touched it, on top of their own chance of failing. The strength of the
 * case is its log-likelihood ratio against a sound place.
 *
 * The strongest case is taken first. What it explains is then allowed for, so that the places which
 * merely shared its jobs drop out.
 *
 * Bad places make the programs that meet them look worse than they are. So the search is rehearsed
 * with a lower bar, and the jobs' own chances are fitted again without what that explains.
 */
#include <math.h>

#include "hub/suspects/chance.h"

/* A sound place reaches a likelihood ratio of R at most once in R times, so the bar is the number
 * of cases over this. It is strict because the jobs' own chances are only estimates. */
#define FALSE_ALARM 0.001
/* Cases whose strengths are this close cannot be told apart: a ratio of 4. */
#define MARGIN 1.4
#define MAX_SUSPECTS 100
#define REHEARSALS 2
#define REHEARSAL_BAR 0.45

static const double harms[] = {0.12, 0.25, 0.45, 0.7, 0.95};

struct visit {
    uint32_t job;
    float share; /* an array's tasks in one place add up to one job */
};

struct place {
    struct {
        struct visit *at; /* the latest first */
        size_t count;
    } visits;
    bool named;

    /* The best case against it. */
    double strength;
    size_t harm, span; /* a row of `harms`; how many of the visits it covers */
    bool holds;
};

struct job {
    double weight, chance;
    double gain[COUNT(harms)];
};

struct search {
    const struct outcomes *outcomes;
    const struct cluster *cluster;
    struct odds *odds;
    struct job *jobs;
    struct place *places; /* the nodes, then the modules */
    size_t place_count;
    double bar;
    double *tally; /* by user or by array; all zero between uses */
};

static void set_chance(struct search *search, size_t position, double chance)
{
    struct job *job = &search->jobs[position];
    job->chance = chance;
    for (size_t i = 0; i < COUNT(harms); i++)
        job->gain[i] = job->weight * log(search->outcomes->at[position].failed
                                             ? (1 - (1 - chance) * (1 - harms[i])) / chance
                                             : 1 - harms[i]);
}

static int visit(struct place *place, size_t job)
{
    if (place->visits.count && place->visits.at[place->visits.count - 1].job == job)
        return 0;
    struct visit *added = array_push(&place->visits);
    if (added)
        added->job = (uint32_t)job;
    return added ? 0 : -ENOMEM;
}

/* The whole job goes: left in, its failure would fall to the nodes that shared it. */
static bool predates_repair(const struct cluster *cluster, const struct outcome *outcome)
{
    array_each (node, &outcome->nodes)
        if (outcome->started <= cluster->nodes.at[*node].hold.repaired_at)
            return true;
    return false;
}

static int add_job(struct search *search, size_t job)
{
    const struct cluster *cluster = search->cluster;
    array_each (node, &search->outcomes->at[job].nodes) {
        if (visit(&search->places[*node], job) < 0)
            return -ENOMEM;
        for (size_t module = cluster->nodes.at[*node].module; module != NO_MODULE;
             module = module_above(cluster, module))
            if (visit(&search->places[cluster->nodes.count + module], job) < 0)
                return -ENOMEM;
    }
    return 0;
}

static void share_arrays(struct search *search, struct place *place)
{
    array_each (visit, &place->visits)
        search->tally[search->odds[visit->job].array]++;
    array_each (visit, &place->visits)
        visit->share = (float)(1 / search->tally[search->odds[visit->job].array]);
    array_each (visit, &place->visits)
        search->tally[search->odds[visit->job].array] = 0;
}

/* The most that any one user's jobs add to the case. */
static double loudest_user(struct search *search, const struct place *place)
{
    const struct visit *first = place->visits.at, *end = first + place->span;
    double most = 0;
    for (const struct visit *visit = first; visit < end; visit++)
        search->tally[search->odds[visit->job].user] +=
            visit->share * search->jobs[visit->job].gain[place->harm];
    for (const struct visit *visit = first; visit < end; visit++) {
        double *sum = &search->tally[search->odds[visit->job].user];
        most = fmax(most, *sum);
        *sum = 0;
    }
    return most;
}

/* In an outage every place looks bad. So the share of jobs lost beyond their own chance must be
 * twice that of the jobs that ran elsewhere at the time. */
static bool stands_out(const struct search *search, const struct place *place)
{
    const struct visit *visit = place->visits.at;
    if (!visit)
        return false;
    const struct visit *last = visit + place->span - 1;
    double lost[2] = {0}, exposed[2] = {0};
    for (size_t job = visit->job; job <= last->job; job++) {
        bool here = job == visit->job;
        lost[here] += search->outcomes->at[job].failed - search->jobs[job].chance;
        exposed[here] += 1 - search->jobs[job].chance;
        visit += here;
    }
    return lost[true] * exposed[false] >= 2 * lost[false] * exposed[true];
}

static void weigh(struct search *search, struct place *place)
{
    double sums[COUNT(harms)] = {0}, total = 0;
    /* Choosing the time at which it went bad is one more way to be lucky. Times that are close
     * make much the same case, so there are about as many ways as the jobs can be halved. */
    double onset = log(log2((double)place->visits.count + 2));
    place->strength = 0;
    place->span = 0;
    for (size_t i = 0; !place->named && i < place->visits.count; i++) {
        const struct visit *visit = &place->visits.at[i];
        for (size_t harm = 0; harm < COUNT(harms); harm++) {
            sums[harm] += visit->share * search->jobs[visit->job].gain[harm];
            double strength = sums[harm] - (i + 1 < place->visits.count ? onset : 0);
            if (strength <= place->strength)
                continue;
            place->strength = strength;
            place->harm = harm;
            place->span = i + 1;
            total = sums[harm];
        }
    }
    place->holds = place->strength >= search->bar &&
                   total - loudest_user(search, place) >= search->bar / 2 &&
                   stands_out(search, place);
}

static void explain(struct search *search, const struct place *place)
{
    for (size_t i = 0; i < place->span; i++) {
        size_t job = place->visits.at[i].job;
        search->odds[job].spared *= 1 - harms[place->harm];
        set_chance(search, job, 1 - (1 - search->jobs[job].chance) * (1 - harms[place->harm]));
    }
}

static const struct indexes *members_of(const struct search *search, const struct place *module)
{
    size_t position = (size_t)(module - search->places) - search->cluster->nodes.count;
    return &search->cluster->modules.at[position].members;
}

static bool is_node(const struct search *search, const struct place *place)
{
    return place < search->places + search->cluster->nodes.count;
}

static size_t size_of(const struct search *search, const struct place *place)
{
    return is_node(search, place) ? 1 : members_of(search, place)->count;
}

/* Of the cases that are as good as the best, that against the smallest place. */
static struct place *choose(struct search *search)
{
    struct place *best = NULL, *end = search->places + search->place_count;
    for (struct place *place = search->places; place < end; place++)
        if (place->holds && (!best || place->strength > best->strength))
            best = place;
    struct place *chosen = best;
    for (struct place *place = search->places; best && place < end; place++) {
        size_t size = size_of(search, place), least = size_of(search, chosen);
        if (place->holds && place->strength >= best->strength - MARGIN &&
            (size < least || (size == least && place->strength > chosen->strength)))
            chosen = place;
    }
    return chosen;
}

static void count_evidence(struct search *search, const struct place *place,
                           struct suspect *suspect)
{
    const struct visit *first = place->visits.at, *end = first + place->span;
    size_t examples = 0;
    suspect->strength = place->strength;
    for (const struct visit *visit = first; visit < end; visit++) {
        const struct outcome *outcome = &search->outcomes->at[visit->job];
        suspect->jobs += visit->share;
        suspect->expected += visit->share * search->jobs[visit->job].chance;
        suspect->since = outcome->started;
        if (!outcome->failed)
            continue;
        suspect->failed += visit->share;
        suspect->users += search->tally[search->odds[visit->job].user]++ == 0;
        if (examples < COUNT(suspect->examples))
            suspect->examples[examples++] = outcome->job;
    }
    for (const struct visit *visit = first; visit < end; visit++)
        search->tally[search->odds[visit->job].user] = 0;
}

static bool is_within(const struct search *search, const struct place *module, size_t node)
{
    const struct cluster *cluster = search->cluster;
    size_t wanted = (size_t)(module - search->places) - cluster->nodes.count;
    size_t above = cluster->nodes.at[node].module;
    while (above != NO_MODULE && above != wanted)
        above = module_above(cluster, above);
    return above == wanted;
}

/* Whether the jobs of `other` hold most of the failures that the case rests on. */
static bool shares_failures(const struct search *search, const struct place *place,
                            const struct place *other)
{
    size_t failed = 0, shared = 0, at = 0;
    for (size_t i = 0; i < place->span; i++) {
        uint32_t job = place->visits.at[i].job;
        while (at < other->visits.count && other->visits.at[at].job < job)
            at++;
        if (!search->outcomes->at[job].failed)
            continue;
        failed++;
        shared += at < other->visits.count && other->visits.at[at].job == job;
    }
    return 2 * shared > failed;
}

/* Nodes that the jobs do not tell apart are named together, and as a module if they are one. */
static int name(struct search *search, struct place *place, struct suspect *suspect)
{
    const struct cluster *cluster = search->cluster;
    struct place *modules = search->places + cluster->nodes.count;
    suspect->module = is_node(search, place) ? NO_MODULE : (size_t)(place - modules);
    for (size_t node = 0; node < cluster->nodes.count; node++) {
        struct place *other = &search->places[node];
        bool meant = is_node(search, place) ? other->strength >= place->strength - MARGIN &&
                                                  shares_failures(search, place, other)
                                            : is_within(search, place, node);
        if (meant && indexes_add(&suspect->nodes, node) < 0)
            return -ENOMEM;
        other->named |= meant;
    }
    place->named = true;
    for (size_t i = 0; suspect->nodes.count > 1 && i < cluster->modules.count; i++) {
        const struct indexes *members = &cluster->modules.at[i].members;
        if (suspect->module == NO_MODULE && members->count == suspect->nodes.count &&
            memcmp(members->at, suspect->nodes.at, members->count * sizeof(size_t)) == 0) {
            suspect->module = i;
            modules[i].named = true;
        }
    }
    return 0;
}

static int refit(struct search *search)
{
    int error = chance_fit(search->outcomes, search->odds);
    for (size_t i = 0; !error && i < search->outcomes->count; i++) {
        set_chance(search, i, search->odds[i].chance);
        search->odds[i].spared = 1;
    }
    return error;
}

static int prepare(struct search *search, int64_t now)
{
    const struct outcomes *outcomes = search->outcomes;
    for (size_t i = 0; i < outcomes->count; i++) {
        double age = (double)max64(now - outcomes->at[i].started - EVIDENCE_FRESH, 0);
        search->jobs[i].weight = exp2(-age / (double)EVIDENCE_HALF_LIFE);
        search->odds[i].spared = 1;
        if (!predates_repair(search->cluster, &outcomes->at[i]) && add_job(search, i) < 0)
            return -ENOMEM;
    }
    int error = refit(search);
    for (size_t i = 0; !error && i < search->place_count; i++)
        share_arrays(search, &search->places[i]);
    return error;
}

static int pick(struct search *search, double bar, struct suspects *out)
{
    search->bar = bar;
    for (size_t i = 0; i < search->place_count; i++)
        search->places[i].named = false;
    while (out->count < MAX_SUSPECTS) {
        /* Explaining failures only ever weakens the other cases. */
        for (size_t i = 0; i < search->place_count; i++)
            if (!out->count || search->places[i].strength >= bar - MARGIN)
                weigh(search, &search->places[i]);
        struct place *place = choose(search);
        if (!place)
            break;
        struct suspect *suspect = array_push(out);
        if (!suspect || name(search, place, suspect) < 0)
            return -ENOMEM;
        count_evidence(search, place, suspect);
        explain(search, place);
    }
    return 0;
}

int suspects_find(const struct outcomes *outcomes, const struct cluster *cluster, int64_t now,
                  struct suspects *out)
{
    size_t count = cluster->nodes.count + cluster->modules.count;
    auto_free struct odds *odds = calloc(outcomes->count + 1, sizeof *odds);
    auto_free struct job *jobs = calloc(outcomes->count + 1, sizeof *jobs);
    auto_free double *tally = calloc(outcomes->count + 1, sizeof *tally);
    auto_free struct place *places = calloc(count + 1, sizeof *places);
    if (!odds || !jobs || !tally || !places)
        return -ENOMEM;
    struct search search = {outcomes, cluster, odds, jobs, places, count, .tally = tally};
    size_t cases = (count + 1) * COUNT(harms);
    double bar = log((double)cases / FALSE_ALARM);
    int error = prepare(&search, now);
    for (int i = 0; !error && i < REHEARSALS; i++) {
        CLEANUP(suspects_free) struct suspects likely = {0};
        error = pick(&search, REHEARSAL_BAR * bar, &likely);
        if (error || !likely.count)
            break;
        error = refit(&search);
    }
    error = error ? error : pick(&search, bar, out);
    for (size_t i = 0; i < count; i++)
        free(places[i].visits.at);
    return error;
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
