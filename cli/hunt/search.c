/* The hunt's search: bisect to a suspect, then confirm it with runs that have it and runs that do
 * not. */
#include "cli/hunt/search.h"

#include <math.h>

#define MAX_CULPRITS 8
#define MAX_CLEARED 2
#define MAX_AT_ONCE (MAX_CULPRITS + 1)
#define SAMPLES 6      /* scattered trials that must all fail for "everywhere" */
#define MAX_WINDOWS 64 /* tried in search of a size that passes */
#define STEADY_RUNS 3  /* failures in a row that make a fault look steady */
#define SMALL_MODULE 4

static const struct ranges none;

static bool is_within(const struct ranges *part, const struct ranges *whole)
{
    return ranges_overlap(part, whole) == ranges_size(part);
}

bool culprit_is_in(const struct culprit *culprit, const struct ranges *nodes)
{
    return culprit->together ? is_within(&culprit->nodes, nodes)
                             : ranges_overlap(&culprit->nodes, nodes) > 0;
}

static bool is_explained(const struct hunt *hunt, const struct trial *trial)
{
    array_each (culprit, &hunt->culprits)
        if (culprit_is_in(culprit, &trial->nodes))
            return true;
    return false;
}

static void find_suspects(const struct hunt *hunt, struct ranges *suspects)
{
    array_each (culprit, &hunt->culprits)
        ranges_add_all(suspects, &culprit->nodes);
}

/* The number of consecutive passes after which a flaky fault is missed with at most this chance. */
static int passes_for(double risk)
{
    return (int)ceil(log(risk) / log(1 - RAREST_FAULT));
}

/* The runs for one bisection step. A search has several steps, so each gets a quarter of the risk.
 */
static int tries_per_step(const struct hunt *hunt)
{
    return hunt->flaky ? passes_for((1 - hunt->confidence) / 4) : 1;
}

static void run_batch(struct hunt *hunt, size_t count, bool *failed)
{
    struct trial *batch = hunt->trials.at + hunt->trials.count - count;
    hunt->stopped = hunt->stopped || hunt->trials.count > hunt->budget ||
                    !hunt->run(hunt->context, batch, count);
    for (size_t i = 0; i < count; i++) {
        failed[i] = !hunt->stopped && batch[i].outcome != OUTCOME_OK;
        if (!hunt->stopped && !failed[i] && (hunt->min_nodes == 1 || !hunt->good.count))
            ranges_add_all(&hunt->good, &batch[i].nodes);
        if (hunt->stopped) {
            ranges_free(&batch[i].nodes);
            ranges_free(&batch[i].tested);
        }
    }
    hunt->trials.count -= hunt->stopped ? count : 0;
}

/* Runs each set once, padded to `size` with nodes that have passed. Disjoint trials run side by
 * side. */
static void try_sets(struct hunt *hunt, const struct ranges *sets, size_t count, uint64_t size,
                     bool *failed)
{
    auto_ranges struct ranges busy = {0}, suspects = {0};
    size_t waiting = 0;
    memset(failed, 0, count * sizeof *failed);
    find_suspects(hunt, &suspects);
    for (size_t i = 0; i < count && !hunt->stopped; i++) {
        auto_ranges struct ranges avoided = {0};
        struct trial trial = {0};
        ranges_add_all(&trial.tested, &sets[i]);
        ranges_add_all(&trial.nodes, &sets[i]);
        ranges_add_all(&avoided, &suspects);
        ranges_add_all(&avoided, &busy);
        ranges_add_except(&trial.nodes, &hunt->good, &avoided, size);
        ranges_add_except(&trial.nodes, &hunt->good, &suspects, size);
        if (ranges_overlap(&trial.nodes, &busy)) {
            run_batch(hunt, waiting, failed + i - waiting);
            ranges_free(&busy);
            waiting = 0;
        }
        ranges_add_all(&busy, &trial.nodes);
        *array_push(&hunt->trials) = trial;
        waiting++;
        if (i + 1 == count || hunt->stopped)
            run_batch(hunt, waiting, failed + i + 1 - waiting);
    }
}

static bool fails_within(struct hunt *hunt, const struct ranges *set, uint64_t size, int tries)
{
    bool failed = false;
    while (!failed && !hunt->stopped && tries-- > 0)
        try_sets(hunt, set, 1, size, &failed);
    return failed;
}

static bool fails(struct hunt *hunt, const struct ranges *set)
{
    return fails_within(hunt, set, hunt->min_nodes, tries_per_step(hunt));
}

/* Given that one half has failed: the module is at fault if the other half fails too, and so do
 * single nodes of it, each paired with a good node. */
static bool module_fails(struct hunt *hunt, const struct ranges *module,
                         const struct ranges *other_half)
{
    uint32_t first = module->at[0].first, size = (uint32_t)ranges_size(module),
             singles = size > SMALL_MODULE ? 2
                       : size > 2          ? size
                                           : 0;
    bool all = fails(hunt, other_half);
    auto_ranges struct ranges outside = {0};
    ranges_add_except(&outside, &hunt->good, module, 1);
    for (uint32_t i = 0; all && i < singles; i++) {
        struct range one = {first + (2 * i + 1) * size / (2 * singles),
                            first + (2 * i + 1) * size / (2 * singles)};
        all = fails_within(hunt, &(struct ranges){&one, 1},
                           (uint64_t)max64((int64_t)hunt->min_nodes, outside.count ? 2 : 1),
                           tries_per_step(hunt));
    }
    return all;
}

/* Which half fails along with `kept`: 0, 1, or -1 for neither. If `optimistic`, only half 0 is run,
 * and half 1 is assumed to fail if it passes. */
static int choose_half(struct hunt *hunt, const struct ranges halves[2], const struct ranges *kept,
                       bool optimistic)
{
    struct ranges sets[2] = {0};
    bool failed[2] = {false, optimistic};
    for (int i = 0; i < 2; i++) {
        ranges_add_all(&sets[i], &halves[i]);
        ranges_add_all(&sets[i], kept);
    }
    if (optimistic)
        try_sets(hunt, sets, 1, hunt->min_nodes, failed);
    for (int left = tries_per_step(hunt); left && !failed[0] && !failed[1] && !hunt->stopped;
         left--)
        try_sets(hunt, sets, 2, hunt->min_nodes, failed);
    ranges_free(&sets[0]);
    ranges_free(&sets[1]);
    return failed[0] ? 0 : failed[1] ? 1 : -1;
}

/* Narrows `nodes` to a module, a node, or two that fail together. False if it takes more than two.
 */
static bool narrow(struct hunt *hunt, struct culprit *suspect, const struct ranges *kept,
                   bool optimistic)
{
    while (ranges_size(&suspect->nodes) > 1 && !hunt->stopped) {
        struct ranges halves[2] = {0};
        node_set_split(hunt->node_set, &suspect->nodes, halves);
        int half = choose_half(hunt, halves, kept, optimistic);
        bool whole = half >= 0 && !(optimistic && half) && !kept->count &&
                     node_set_is_module(hunt->node_set, &suspect->nodes) &&
                     module_fails(hunt, &suspect->nodes, &halves[!half]);
        struct culprit first = {halves[0]}, second = {halves[1]};
        suspect->together = half < 0 && !kept->count &&
                            narrow(hunt, &second, &first.nodes, false) &&
                            narrow(hunt, &first, &second.nodes, false);
        if (!whole) {
            ranges_free(&suspect->nodes);
            ranges_add_all(&suspect->nodes, half == 1 ? &none : &first.nodes);
            ranges_add_all(&suspect->nodes, half == 0 ? &none : &second.nodes);
        }
        ranges_free(&first.nodes);
        ranges_free(&second.nodes);
        if (whole || half < 0)
            return whole || suspect->together;
    }
    return !hunt->stopped;
}

/* A node with a bad link passes alone, and fails with any partner. */
static void check_other_partner(struct hunt *hunt, struct culprit *pair)
{
    auto_ranges struct ranges partner = {0};
    uint32_t places[2] = {pair->nodes.at[0].first, pair->nodes.at[pair->nodes.count - 1].last};
    ranges_add_except(&partner, &hunt->good, &pair->nodes, 1);
    for (int i = 0; i < 2 && partner.count && pair->together && hunt->min_nodes == 1; i++) {
        auto_ranges struct ranges set = {0};
        ranges_add_all(&set, &partner);
        ranges_add(&set, places[i], places[i]);
        if (!fails(hunt, &set))
            continue;
        ranges_free(&pair->nodes);
        ranges_add(&pair->nodes, places[i], places[i]);
        pair->together = false;
        hunt->min_nodes = 2;
    }
}

static const struct trial *smallest_unexplained(const struct hunt *hunt)
{
    const struct trial *smallest = NULL;
    array_each (trial, &hunt->trials)
        if (trial->outcome != OUTCOME_OK && !is_explained(hunt, trial) &&
            (!smallest || ranges_size(&trial->tested) < ranges_size(&smallest->tested)))
            smallest = trial;
    return smallest;
}

static void check_flaky(struct hunt *hunt, const struct ranges *failing)
{
    for (int run = 0; run < STEADY_RUNS && !hunt->flaky && !hunt->stopped; run++)
        hunt->flaky = !fails_within(hunt, failing, hunt->min_nodes, 1) && !hunt->stopped;
}

static bool has_just_failed(const struct hunt *hunt, const struct culprit *suspect)
{
    const struct trial *last = hunt->trials.count ? &hunt->trials.at[hunt->trials.count - 1] : NULL;
    return last && last->outcome != OUTCOME_OK && is_within(&last->tested, &suspect->nodes);
}

/* Adds one culprit from among `nodes`, or concludes. It starts by assuming that one node fails
 * every time. */
static void isolate(struct hunt *hunt, const struct ranges *nodes, bool known_to_fail)
{
    struct culprit suspect = {0};
    ranges_add_all(&suspect.nodes, nodes);
    bool found = !hunt->flaky && narrow(hunt, &suspect, &none, true) &&
                 (has_just_failed(hunt, &suspect) || fails(hunt, &suspect.nodes));
    if (!found && !known_to_fail && !smallest_unexplained(hunt)) {
        size_t before = hunt->trials.count;
        if (!fails_within(hunt, nodes, hunt->min_nodes, passes_for(1 - hunt->confidence)) &&
            !hunt->stopped)
            hunt->conclusion = HUNT_NOWHERE;
        hunt->flaky = hunt->trials.count > before + 1 && !hunt->conclusion;
    }
    for (int attempt = 0; !found && !hunt->conclusion && !hunt->stopped; attempt++) {
        bool was_flaky = hunt->flaky;
        check_flaky(hunt, nodes);
        if (attempt > 2 || (attempt && !hunt->flaky)) {
            hunt->conclusion = hunt->stopped ? HUNT_UNFINISHED : HUNT_NEEDS_MANY;
            break;
        }
        ranges_free(&suspect.nodes);
        ranges_add_all(&suspect.nodes, nodes);
        found = narrow(hunt, &suspect, &none, false);
        attempt -= !was_flaky && hunt->flaky && attempt;
    }
    if (found && suspect.together)
        check_other_partner(hunt, &suspect);
    if (found)
        *array_push(&hunt->culprits) = suspect;
    else
        ranges_free(&suspect.nodes);
}

struct tally {
    int failed, passed;
};

static struct tally tally_of(const struct hunt *hunt, const struct ranges *nodes, bool exactly)
{
    struct tally tally = {0};
    array_each (trial, &hunt->trials)
        if (exactly ? ranges_equal(&trial->tested, nodes) : is_within(&trial->tested, nodes))
            ++*(trial->outcome == OUTCOME_OK ? &tally.passed : &tally.failed);
    return tally;
}

/* The least N at which a program that fails anywhere, at any rate, has at most this chance of
 * failing N + 1 times with the culprit and then passing N times without it. */
static int steady_passes(double risk)
{
    int passes = 1;
    while (pow((passes + 1.0) / (2 * passes + 1), passes + 1) *
               pow(passes / (2.0 * passes + 1), passes) >
           risk)
        passes++;
    return passes;
}

/* Runs with and without the culprits until they are confirmed, a failure is unexplained, or a
 * culprit is cleared. A flaky program's failure falls on the culprit's side by chance half of the
 * time. */
static void confirm(struct hunt *hunt, const struct ranges *rest)
{
    double risk = 1 - hunt->confidence;
    while (!hunt->stopped && !smallest_unexplained(hunt)) {
        struct ranges sets[MAX_AT_ONCE];
        bool failed[MAX_AT_ONCE];
        size_t count = 0;
        array_each (trial, &hunt->trials)
            hunt->flaky |= trial->outcome == OUTCOME_OK && is_explained(hunt, trial) &&
                           ranges_size(&trial->nodes) >= hunt->min_nodes &&
                           ranges_size(&trial->nodes) > 1;
        int passes = hunt->flaky ? tries_per_step(hunt) : steady_passes(risk);
        int failures = hunt->flaky ? 1 + (int)ceil(-log2(risk)) : passes + 1;
        array_each (culprit, &hunt->culprits) {
            struct tally with = tally_of(hunt, &culprit->nodes, culprit->together);
            if (with.passed > passes_for(risk / 4) * (with.failed + 1)) {
                ranges_free(&culprit->nodes);
                *culprit = hunt->culprits.at[--hunt->culprits.count];
                if (++hunt->cleared > MAX_CLEARED)
                    hunt->conclusion = HUNT_EVERYWHERE;
                return;
            }
            passes = hunt->flaky ? (int)max64(passes, with.failed + with.passed) : passes;
            if (with.failed < failures)
                sets[count++] = culprit->nodes;
        }
        size_t with_count = count;
        if (tally_of(hunt, rest, true).passed < passes)
            sets[count++] = *rest;
        if (!count) {
            hunt->conclusion = HUNT_FOUND;
            return;
        }
        try_sets(hunt, sets, count, hunt->min_nodes, failed);
        for (size_t i = 0; i < with_count; i++)
            hunt->flaky |= !failed[i] && !hunt->stopped;
    }
}

/* Takes whole modules from index `first` on, wrapping around, until there are `size` nodes. */
static void make_window(const struct hunt *hunt, size_t first, uint64_t size, struct ranges *window)
{
    const struct node_set *node_set = hunt->node_set;
    for (size_t at = node_set->at[first % node_set->count].first; ranges_size(window) < size;
         at = (node_set->at[at].last + 1) % node_set->count)
        ranges_add(window, (uint32_t)at, node_set->at[at].last);
}

/* The Nth set of the least size to try: one node; or whole modules; or, where too little is spare
 * to leave a module out, all but some nodes. False when there are no more. */
static bool make_candidate(const struct hunt *hunt, size_t number, struct ranges *set)
{
    int64_t count = (int64_t)hunt->node_set->count, least = (int64_t)hunt->min_nodes,
            spare = count - least;
    int64_t module = (int64_t)hunt->node_set->at[0].last + 1;
    int64_t stride = least == 1       ? (count + SAMPLES - 1) / SAMPLES
                     : spare < module ? spare
                                      : max64(min64(spare, least) / module, 1) * module;
    int64_t from = (int64_t)number * stride;
    if (!stride || from >= count || number >= MAX_WINDOWS)
        return false;
    struct range left_out = {(uint32_t)from, (uint32_t)(from + spare - 1)};
    if (least == 1)
        ranges_add(set, (uint32_t)(count - 1 - from), (uint32_t)(count - 1 - from));
    else if (spare < module)
        ranges_add_except(set, &hunt->all, &(struct ranges){&left_out, 1}, ALL_NODES);
    else
        make_window(hunt, (size_t)(count - from), hunt->min_nodes, set);
    return true;
}

/* Looks for any nodes on which the program passes. */
static bool find_good(struct hunt *hunt)
{
    for (size_t tried = 0; !hunt->good.count && !hunt->stopped; tried++) {
        auto_ranges struct ranges set = {0};
        if (!make_candidate(hunt, tried, &set)) {
            hunt->conclusion = HUNT_EVERYWHERE;
            break;
        }
        if (fails_within(hunt, &set, 0, tries_per_step(hunt)))
            ranges_free(&hunt->good);
    }
    return hunt->good.count;
}

/* Nodes that were found one by one, or in pairs, may make up a module. */
static void fold_modules(struct hunt *hunt)
{
    auto_ranges struct ranges suspects = {0};
    find_suspects(hunt, &suspects);
    for (size_t i = hunt->culprits.count; i-- > 0;) {
        struct culprit *culprit = &hunt->culprits.at[i];
        const struct node_set_entry *node = &hunt->node_set->at[culprit->nodes.at[0].first];
        struct ranges module = {&(struct range){node->first, node->last}, 1};
        bool first = true;
        if (!is_within(&module, &suspects) || !is_within(&culprit->nodes, &module))
            continue;
        for (size_t j = 0; j < i; j++)
            first &= !is_within(&hunt->culprits.at[j].nodes, &module);
        ranges_free(&culprit->nodes);
        culprit->together = false;
        if (first)
            ranges_add_all(&culprit->nodes, &module);
        else
            *culprit = hunt->culprits.at[--hunt->culprits.count];
    }
}

static void begin_large(struct hunt *hunt)
{
    if (!fails_within(hunt, &hunt->all, 0, passes_for(1 - hunt->confidence))) {
        hunt->conclusion = hunt->stopped ? HUNT_UNFINISHED : HUNT_NOWHERE;
        return;
    }
    hunt->flaky = hunt->trials.count > 1;
    ranges_free(&hunt->good);
    find_good(hunt);
}

void hunt_search(struct hunt *hunt)
{
    ranges_add(&hunt->all, 0, (uint32_t)hunt->node_set->count - 1);
    if (hunt->min_nodes > 1)
        begin_large(hunt);
    while (!hunt->conclusion && !hunt->stopped) {
        auto_ranges struct ranges suspects = {0}, rest = {0}, nodes = {0};
        const struct trial *failing = smallest_unexplained(hunt);
        find_suspects(hunt, &suspects);
        ranges_add_except(&rest, &hunt->all, &suspects, ALL_NODES);
        if (hunt->culprits.count && failing && !hunt->good.count && !find_good(hunt))
            break;
        failing = smallest_unexplained(hunt);
        if (ranges_size(&rest) < hunt->min_nodes || ranges_size(&rest) < ranges_size(&suspects) ||
            (failing && hunt->culprits.count == MAX_CULPRITS)) {
            hunt->conclusion = HUNT_EVERYWHERE;
        } else if (failing || !hunt->culprits.count) {
            /* The padding nodes have passed, so they are searched only if no others are left. */
            if (failing && hunt->min_nodes > 1)
                ranges_add_except(&nodes, &failing->nodes, &hunt->good, ALL_NODES);
            if (!nodes.count || hunt->flaky)
                ranges_add_all(&nodes, failing ? &failing->nodes : &hunt->all);
            isolate(hunt, &nodes, failing);
        } else {
            confirm(hunt, &rest);
        }
    }
    if (hunt->conclusion == HUNT_FOUND)
        fold_modules(hunt);
}

void hunt_free(struct hunt *hunt)
{
    array_each (culprit, &hunt->culprits)
        ranges_free(&culprit->nodes);
    free(hunt->culprits.at);
    trials_free(&hunt->trials);
    ranges_free(&hunt->all);
    ranges_free(&hunt->good);
}
