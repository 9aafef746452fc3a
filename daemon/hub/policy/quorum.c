/* Counts the nodes that have confirmed their health since a fault was reported. */
#include "hub/policy/quorum.h"

#include "finding/codes.h"
#include "hub/policy/levels.h"

struct quorum_tally {
    const char *code;
    bool with_silent;
    /* Enough nodes have confirmed, at this time or later, that they do not have the fault. */
    int64_t confirmed_at;
};

bool quorum_awaits_silent(const struct config *config, int64_t reconnected_at, int64_t now)
{
    return reconnected_at && now - reconnected_at < config_silent_after(config);
}

static bool has_vote(const struct node *node, bool with_silent)
{
    return with_silent ? !node->absent : node_counts(node);
}

static bool has_timed_out(const struct quorum *quorum, int64_t since)
{
    return since > quorum->now ||
           quorum->now - since >= QUORUM_BACKLOG_FACTOR * config_silent_after(quorum->config);
}

static bool has_fault(const struct node *node, const char *code, int64_t now)
{
    array_each (finding, &node->findings)
        if (text_equal(finding->code, code) && node_suffers(node, finding, now))
            return true;
    return false;
}

static int compare_latest_first(const void *a, const void *b)
{
    return (*(const int64_t *)a < *(const int64_t *)b) -
           (*(const int64_t *)a > *(const int64_t *)b);
}

/* A fault is not the site's if half of the nodes are free of it. Where fewer are, every one of them
 * must confirm. */
static int64_t majority_confirmed_at(const struct quorum *quorum, const char *code,
                                     bool with_silent)
{
    auto_free int64_t *times = xcalloc(quorum->cluster->nodes.count, sizeof *times);
    size_t voters = 0, healthy = 0;
    array_each (node, &quorum->cluster->nodes) {
        if (!has_vote(node, with_silent))
            continue;
        voters++;
        if (!node_counts(node) || !has_fault(node, code, quorum->now))
            times[healthy++] = node_counts(node) ? node->confirmed_at : 0;
    }
    qsort(times, healthy, sizeof *times, compare_latest_first);
    size_t half = (voters + 1) / 2, needed = healthy < half ? healthy : half;
    return needed ? times[needed - 1] : INT64_MAX;
}

static int64_t cached_confirmed_at(struct quorum *quorum, const char *code, bool with_silent)
{
    array_each (tally, &quorum->tallies)
        if (tally->with_silent == with_silent && text_equal(tally->code, code))
            return tally->confirmed_at;
    int64_t confirmed_at = majority_confirmed_at(quorum, code, with_silent);
    *array_push(&quorum->tallies) = (struct quorum_tally){code, with_silent, confirmed_at};
    return confirmed_at;
}

bool quorum_for_node(struct quorum *quorum, const struct node *node, const struct finding *fault)
{
    int64_t since = max64(finding_since(fault), node->reconnected_at);
    bool with_silent = quorum_awaits_silent(quorum->config, node->reconnected_at, quorum->now);
    if (has_timed_out(quorum, since) ||
        cached_confirmed_at(quorum, fault->code, with_silent) >= since)
        return true;
    quorum->confirm_since = max64(quorum->confirm_since, since);
    return false;
}

static bool fails_in(const struct node *node, const char *shared, int64_t now)
{
    array_each (finding, &node->findings)
        if (node_suffers(node, finding, now) &&
            text_equal(code_find(finding->code)->shared, shared))
            return true;
    return false;
}

static bool is_member(const struct cluster *cluster, const struct node *node, size_t module)
{
    size_t at = node->module;
    while (at != NO_MODULE && at != module)
        at = module_above(cluster, at);
    return at == module;
}

bool quorum_for_module(struct quorum *quorum, const struct module_fault *module_fault)
{
    const struct cluster *cluster = quorum->cluster;
    int64_t reconnected_at = INT64_MAX; /* of the failing member that has been in contact longest */
    array_each (index, &cluster->modules.at[module_fault->module].members) {
        const struct node *node = &cluster->nodes.at[*index];
        if (node->current && fails_in(node, module_fault->shared, quorum->now))
            reconnected_at = min64(reconnected_at, node->reconnected_at);
    }
    /* Findings from the database, or from the start of a backlog, may be long out of date. */
    if (reconnected_at == INT64_MAX)
        return false;

    int64_t since = max64(module_fault->formed, reconnected_at);
    bool with_silent = quorum_awaits_silent(quorum->config, reconnected_at, quorum->now);
    size_t others = 0, failing = 0, unheard = 0;
    array_each (node, &cluster->nodes) {
        if (!has_vote(node, with_silent) || is_member(cluster, node, module_fault->module))
            continue;
        others++;
        if (node_counts(node) && fails_in(node, module_fault->shared, quorum->now))
            failing++;
        else
            unheard += !node_counts(node) || node->confirmed_at < since;
    }
    if (!unheard || levels_rest_is_healthy(others, failing + unheard) ||
        has_timed_out(quorum, since))
        return true;
    quorum->confirm_since = max64(quorum->confirm_since, since);
    return false;
}

void quorum_free(struct quorum *quorum)
{
    free(quorum->tallies.at);
}
