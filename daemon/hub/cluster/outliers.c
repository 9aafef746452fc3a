/* Compares the nodes when someone asks. The policy never sees the result, so it cannot drain. */
#include "hub/cluster/outliers.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"

struct peer *outliers_find(void)
{
    const struct cluster *cluster = node_table();
    struct peer *peers = xcalloc(cluster->nodes.count, sizeof *peers);
    array_each (node, &cluster->nodes) {
        const struct node_session *session = session_of(node);
        struct peer *peer = &peers[node - cluster->nodes.at];
        if (!node_counts(node))
            continue;
        *peer = session->inventory.peer;
        peer->name = node->name;
        peer->kind ^= session->build;
        /* One heartbeat that was delayed looks like a clock that is behind. */
        const int64_t *offsets = session->clock_offsets;
        peer->clock_offset = llabs(offsets[0]) < llabs(offsets[1]) ? offsets[0] : offsets[1];
    }
    peers_compare(peers, cluster->nodes.count);
    int64_t now = clock_wall();
    array_each (node, &cluster->nodes) {
        struct peer *peer = &peers[node - cluster->nodes.at];
        if (peer->odd && node_mutes(node, CODE_NODE_ODD_ONE_OUT, now)) {
            peer->differs |= peer->odd;
            peer->odd = 0;
        }
    }
    return peers;
}

void outliers_describe(const struct peer *peers, const struct indexes *nodes, struct findings *out)
{
    auto_free const struct peer **chosen = xcalloc(nodes->count, sizeof(const struct peer *));
    for (size_t i = 0; i < nodes->count; i++)
        chosen[i] = &peers[nodes->at[i]];
    peers_describe(chosen, nodes->count, out);
}
