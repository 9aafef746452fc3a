/* What a hunt concluded, as findings. */
#include "cli/hunt/search.h"

static void name_culprit(const struct hunt *hunt, const struct culprit *culprit,
                         struct findings *out)
{
    const struct node_set *node_set = hunt->node_set;
    auto_free char *nodes = node_set_hostlist(node_set, &culprit->nodes);
    bool sure = hunt->conclusion == HUNT_FOUND,
         module = !culprit->together && node_set_is_module(node_set, &culprit->nodes);
    const char *name = node_set->at[culprit->nodes.at[0].first].module.text;
    int runs[2] = {0}, failures[2] = {0};
    array_each (trial, &hunt->trials) {
        bool with = culprit_is_in(culprit, &trial->nodes), other = false;
        array_each (another, &hunt->culprits)
            other |= another != culprit && culprit_is_in(another, &trial->nodes);
        runs[with] += !other;
        failures[with] += !other && trial->outcome != OUTCOME_OK;
    }
    auto_free char *who = module ? text_format("module %s (%s)", name, nodes)
                                 : text_format("%s%s", nodes, culprit->together ? " together" : "");
    struct finding *finding = findings_add(
        out,
        !sure               ? (module ? CODE_MODULE_SUSPECT : CODE_NODE_SUSPECT)
        : module            ? CODE_MODULE_FAILING
        : culprit->together ? CODE_NODE_FAILING_PAIR
                            : CODE_NODE_FAILING,
        sure ? SEVERITY_FAIL : SEVERITY_WARN, module ? BLAME_MODULE : BLAME_NODE,
        "the program failed %d of %d runs with %s, and %d of %d without%s", failures[1], runs[1],
        who, failures[0], runs[0], sure ? "" : "; this is not confirmed");
    finding_set_nodes(finding, nodes);
    finding_set_subject(finding, module ? name : nodes);
    finding_set_number(finding, "runs_with", runs[1]);
    finding_set_number(finding, "failures_with", failures[1]);
    finding_set_number(finding, "runs_without", runs[0]);
    if (module)
        finding_set_text(finding, "module", name);
}

void hunt_findings(const struct hunt *hunt, struct findings *out)
{
    auto_ranges struct ranges suspects = {0};
    size_t failed = 0, count = hunt->trials.count;
    array_each (trial, &hunt->trials)
        failed += trial->outcome != OUTCOME_OK;
    array_each (culprit, &hunt->culprits) {
        if (hunt->conclusion > HUNT_FOUND)
            break;
        name_culprit(hunt, culprit, out);
        ranges_add_all(&suspects, &culprit->nodes);
    }
    auto_free char *nodes = node_set_hostlist(hunt->node_set, &suspects);
    if (suspects.count && out->count)
        finding_advise(&out->at[out->count - 1], "Run with --exclude=%s", nodes);
    if (hunt->conclusion == HUNT_NOWHERE)
        finding_advise(findings_add(out, CODE_HUNT_NOWHERE, SEVERITY_INFO, BLAME_UNKNOWN,
                                    "the program passed all %zu runs, so no node is to blame",
                                    count),
                       "A fault that shows in under %.0f%% of runs can be missed; `rollcall sweep` "
                       "measures those.",
                       100 * RAREST_FAULT);
    else if (hunt->conclusion == HUNT_EVERYWHERE)
        finding_advise(
            findings_add(
                out, CODE_HUNT_EVERYWHERE, SEVERITY_FAIL, BLAME_JOB,
                "the program failed %zu of %zu runs, on nodes all over, so no node is to blame",
                failed, count),
            "If it cannot run on few nodes, give --min-nodes. If it needs longer, give --timeout.");
    else if (hunt->conclusion == HUNT_NEEDS_MANY)
        finding_advise(
            findings_add(out, CODE_HUNT_NEEDS_MANY, SEVERITY_FAIL, BLAME_UNKNOWN,
                         "the program failed %zu of %zu runs, but on no one or two nodes, so no "
                         "node is to blame",
                         failed, count),
            "It may fail by size: see `rollcall sweep`, or give that size as --min-nodes.");
    else if (hunt->conclusion == HUNT_UNFINISHED)
        findings_add(out, CODE_HUNT_UNFINISHED, SEVERITY_WARN, BLAME_UNKNOWN,
                     "the hunt was stopped after %zu runs, of which %zu failed", count, failed);
}
