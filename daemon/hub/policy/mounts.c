/* A mount is the site's fault when at least two of its clients, and over a quarter, fail. It can be
 * a node's only while that is not so, and more clients are healthy than fail. */
#include "hub/policy/mounts.h"

const char *fault_shared_mount(const struct finding *finding)
{
    const struct evidence *mount =
        finding_is_fault(finding) ? finding_evidence(finding, SHARED_MOUNT) : NULL;
    return mount ? mount->text : NULL;
}

static const struct finding *fault_on(const struct node *node, const char *mount, int64_t now)
{
    array_each (finding, &node->findings)
        if (text_equal(fault_shared_mount(finding), mount) && node_suffers(node, finding, now))
            return finding;
    return NULL;
}

static void assess(struct blames *blames, const struct cluster *cluster, const char *mount,
                   int64_t now)
{
    auto_names struct names failing = {0};
    const struct finding *example = NULL;
    size_t healthy = 0;
    array_each (node, &cluster->nodes) {
        const struct finding *fault = fault_on(node, mount, now);
        if (!node_counts(node))
            continue;
        if (fault)
            names_add(&failing, node->name);
        else
            healthy += node->current && names_has(&node->mounts, mount);
        example = example ? example : fault;
    }
    size_t clients = healthy + failing.count;
    bool widespread = example && failing.count >= 2 && failing.count * 4 > clients;
    if (widespread || healthy <= failing.count)
        names_add(&blames->unblamed_mounts, mount);
    if (!widespread)
        return;

    struct finding *finding =
        findings_add(&blames->findings, example->code, SEVERITY_FAIL, BLAME_SITE,
                     "%zu of %zu clients have a fault with %s, such as %s: %s", failing.count,
                     clients, mount, failing.at[0], example->summary);
    auto_free char *nodes = hostlist_fold(&failing);
    finding_advise(finding, "Look at its servers and their network. No node is drained for it.");
    finding_set_subject(finding, mount);
    finding_set_nodes(finding, nodes);
    finding_set_text(finding, SHARED_MOUNT, mount);
    names_add(&blames->site_mounts, mount);
}

void mounts_assess(struct blames *blames, const struct cluster *cluster, int64_t now)
{
    auto_names struct names failing_mounts = {0};
    array_each (node, &cluster->nodes)
        array_each (finding, &node->findings) {
            const char *mount = fault_shared_mount(finding);
            if (mount && !names_has(&failing_mounts, mount))
                names_add(&failing_mounts, mount);
        }
    array_each (mount, &failing_mounts)
        assess(blames, cluster, *mount, now);
}
