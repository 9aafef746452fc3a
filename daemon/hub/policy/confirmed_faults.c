#include "hub/policy/confirmed_faults.h"

#include "hub/policy/policy.h"

static int compare_since(const void *a, const void *b)
{
    int64_t first = finding_since(a), second = finding_since(b);
    if (first != second)
        return first < second ? -1 : 1;
    return strcmp(((const struct finding *)a)->code, ((const struct finding *)b)->code);
}

void confirmed_faults(struct quorum *quorum, const struct blames *blames, const struct node *node,
                      struct findings *out)
{
    int64_t now = quorum->now;
    array_each (fault, &node->findings) {
        if (!node->current || !node_suffers(node, fault, now))
            continue;
        bool drained_for_it = node->hold.kind != HOLD_NONE && !node->hold.provisional &&
                              text_equal(node->hold.code, fault->code);
        if (!blames_in_grace(blames, quorum->config, node, fault, now) &&
            (drained_for_it ||
             (quorum_for_node(quorum, node, fault) && now - finding_since(fault) >= GATHER_TIME)))
            findings_copy(out, fault);
    }
    array_sort(out, compare_since);
}

void confirmed_module_fault(struct quorum *quorum, const struct blames *blames,
                            const struct node *node, struct findings *out)
{
    const struct module_fault *fault = blames_module_fault(blames, node->module);
    if (!fault || !node->current || node_mutes(node, CODE_MODULE_FAILING, quorum->now) ||
        fault->since <= node->hold.resumed_at)
        return;
    if (node->hold.kind != HOLD_MODULE &&
        (quorum->now - fault->formed < GATHER_TIME || !quorum_for_module(quorum, fault)))
        return;
    struct finding *finding = findings_copy(out, &blames->findings.at[fault->finding]);
    finding_summarize(finding, "%s; the job runs in that module,", finding->summary);
    finding_set_number(finding, "since", fault->formed);
}
