/* Lookups in the cluster, and a node's findings and mute. */
#include "hub/policy/cluster.h"

void indexes_add(struct indexes *indexes, size_t index)
{
    *array_push(indexes) = index;
}

static int compare_indexes(const void *a, const void *b)
{
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

void indexes_sort(struct indexes *indexes)
{
    array_sort(indexes, compare_indexes);
}

bool indexes_has(const struct indexes *sorted, size_t index)
{
    return sorted->count &&
           bsearch(&index, sorted->at, sorted->count, sizeof index, compare_indexes);
}

static void groups_free(struct groups *groups)
{
    array_each (group, groups)
        free(group->members.at);
    free(groups->at);
}

struct group *groups_find(const struct groups *groups, const char *name)
{
    /* From the end: nodes are sorted, so the next one's module is most often the latest. */
    for (size_t i = groups->count; i-- > 0;)
        if (text_equal(groups->at[i].name.text, name))
            return &groups->at[i];
    return NULL;
}

static int compare_to_node(const void *name, const void *node)
{
    return hostlist_compare(name, ((const struct node *)node)->name);
}

struct node *cluster_find(const struct cluster *cluster, const char *name)
{
    if (!name || !cluster->nodes.at)
        return NULL;
    return bsearch(name, cluster->nodes.at, cluster->nodes.count, sizeof(struct node),
                   compare_to_node);
}

/* The next name of a range is usually that of the next node. */
int cluster_find_all(const struct cluster *cluster, const char *hostlist, struct indexes *nodes)
{
    auto_names struct names names = {0};
    size_t next = 0;
    int error = hostlist_expand(&names, hostlist);
    array_each (name, &names) {
        bool follows =
            next < cluster->nodes.count && text_equal(cluster->nodes.at[next].name, *name);
        const struct node *node = follows ? &cluster->nodes.at[next] : cluster_find(cluster, *name);
        if (!node)
            continue;
        next = (size_t)(node - cluster->nodes.at) + 1;
        indexes_add(nodes, next - 1);
    }
    return error;
}

char *cluster_hostlist(const struct cluster *cluster, const struct indexes *nodes)
{
    auto_names struct names names = {0};
    array_each (index, nodes)
        names_add(&names, cluster->nodes.at[*index].name);
    return hostlist_fold(&names);
}

void cluster_free(struct cluster *cluster)
{
    array_each (node, &cluster->nodes) {
        free(node->reason);
        free(node->script_failure);
        findings_free(&node->findings);
        names_free(&node->mounts);
    }
    free(cluster->nodes.at);
    groups_free(&cluster->modules);
    groups_free(&cluster->partitions);
    *cluster = (struct cluster){0};
}

int64_t finding_since(const struct finding *finding)
{
    const struct evidence *since = finding_evidence(finding, "since");
    return since ? since->number : 0;
}

void node_set_findings(struct node *node, struct findings *findings, int64_t now)
{
    array_each (finding, findings) {
        int64_t since = now;
        array_each (known, &node->findings)
            if (finding_alike(known, finding) && known->severity == finding->severity)
                since = finding_since(known);
        /* A fault without "since" would never drain, so other evidence makes room for it. */
        if (finding->evidence.count == MAX_EVIDENCE && !finding_evidence(finding, "since"))
            free(finding->evidence.at[--finding->evidence.count].text);
        finding_set_number(finding, "since", since);
    }
    findings_free(&node->findings);
    node->findings = *findings;
    *findings = (struct findings){0};
}

bool node_mutes(const struct node *node, const char *code, int64_t now)
{
    const char *muted = node->hold.muted_code, *rest = text_after(code, muted);
    return now < node->hold.muted_until && rest && (!*muted || !*rest || *rest == '.');
}

bool node_suffers(const struct node *node, const struct finding *finding, int64_t now)
{
    return finding_is_fault(finding) && !node_mutes(node, finding->code, now);
}
