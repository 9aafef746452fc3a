/* Many programs are imbalanced, so every node is the slow one now and then. A node's count, without
 * its largest user's, is tested against the rate on the other nodes (a Poisson likelihood ratio).
 */
#include "hub/suspects/slow_nodes.h"

#include <math.h>

#define MIN_USERS 3
#define MIN_RATE 0.001       /* assumed elsewhere, where none has been seen */
#define RATIO_PER_NODE 100.0 /* times the number of nodes, since each is tested */

/* One node's jobs. */
struct tally {
    int64_t ran, slow, users, largest_user;
    int64_t own; /* of the user who is being counted */
};

static int compare_jobs(const void *a, const void *b)
{
    const struct slow_job *first = a, *second = b;
    if (first->node != second->node)
        return first->node < second->node ? -1 : 1;
    return (first->uid > second->uid) - (first->uid < second->uid);
}

static bool counts(const struct cluster *cluster, size_t node, int64_t time, int64_t now)
{
    return time > now - EVIDENCE_FRESH && time > cluster->nodes.at[node].hold.repaired_at;
}

static void describe(const char *node, const struct tally *tally, double expected,
                     struct findings *out)
{
    struct finding *finding = findings_add(
        out, CODE_NODE_SUSPECT, SEVERITY_WARN, BLAME_NODE,
        "%s was the slow node in %lld jobs of %lld users within %lld days; on other nodes, as many "
        "jobs would have about %lld such",
        node, (long long)tally->slow, (long long)tally->users, (long long)(EVIDENCE_FRESH / DAY),
        llround(expected));
    finding_advise(finding,
                   "This is statistics, and drains nothing. Look for stray processes, low "
                   "clocks and slow links, starting with: rollcall node %s",
                   node);
    finding_advise(finding, "After a repair, clear the record with: rollcall resume %s", node);
    auto_free char *subject = text_format("%s:slow", node);
    finding_set_subject(finding, subject);
    finding_set_nodes(finding, node);
    finding_set_number(finding, "ran", tally->ran);
    finding_set_number(finding, "slow", tally->slow);
    finding_set_number(finding, "expected", llround(expected));
    finding_set_number(finding, "users", tally->users);
}

void slow_nodes_judge(struct slow_jobs *slow, const struct outcomes *outcomes,
                      const struct cluster *cluster, int64_t now, struct findings *out)
{
    auto_free struct tally *tallies = xcalloc(cluster->nodes.count, sizeof *tallies);
    const struct slow_job *last = NULL;
    int64_t all_ran = 0, all_slow = 0;
    array_each (outcome, outcomes)
        array_each (node, &outcome->nodes)
            tallies[*node].ran += counts(cluster, *node, outcome->started, now);
    array_sort(slow, compare_jobs);
    array_each (job, slow) {
        struct tally *tally = &tallies[job->node];
        if (!counts(cluster, job->node, job->time, now))
            continue;
        bool new_user = !last || compare_jobs(last, job);
        tally->users += new_user;
        tally->own = new_user ? 1 : tally->own + 1;
        tally->largest_user = max64(tally->largest_user, tally->own);
        tally->slow++;
        all_slow++;
        last = job;
    }
    for (size_t node = 0; node < cluster->nodes.count; node++) {
        /* A job that still runs has no outcome yet. */
        tallies[node].ran = max64(tallies[node].ran, tallies[node].slow);
        all_ran += tallies[node].ran;
    }
    for (size_t node = 0; node < cluster->nodes.count; node++) {
        const struct tally *tally = &tallies[node];
        if (tally->users < MIN_USERS)
            continue;
        double rate = (double)(all_slow - tally->slow) / (double)max64(all_ran - tally->ran, 1);
        double expected = fmax(rate, MIN_RATE) * (double)tally->ran;
        double seen = (double)(tally->slow - tally->largest_user);
        if (seen > 2 * expected && seen * log(seen / expected) - (seen - expected) >
                                       log(RATIO_PER_NODE * (double)cluster->nodes.count))
            describe(cluster->nodes.at[node].name, tally, expected, out);
    }
}
