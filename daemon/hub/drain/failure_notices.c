/* A command can be lost with its heartbeat, so each is repeated. A node ignores the repeats.
 *
 * The failing node's own notice knows which GPUs a job holds. So the notices that come from other
 * nodes, a job's batch host and the healthy members of a module, are sent INDIRECT_DELAY later. */
#include "hub/drain/failure_notices.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/allocations.h"
#include "hub/db/hits.h"
#include "hub/drain/salloc_notices.h"
#include "hub/policy/confirmed_faults.h"

#define SENDS 4 /* 2, 4 and 8 s apart */

static int64_t answers_due; /* on the steady clock */

/* The faults to pass on to batch hosts in one round. */
struct relay {
    struct findings *faults; /* by node; NULL while there are none */
    bool *is_due;            /* by node: its own notices have had time to come in */
};

static void expect_answers(int64_t delay)
{
    answers_due = max64(answers_due, clock_steady() + delay + NOTICE_ANSWER_TIME);
}

static void prepare_for_users(struct findings *faults, int64_t now)
{
    array_each (fault, faults) {
        int64_t since = finding_since(fault);
        findings_redact(&(struct findings){fault, 1}, (uid_t)-1);
        text_replace(&fault->advice, NULL);
        finding_set_number(fault, "since", since);
        finding_set_number(fault, "age", max64(now - since, 0));
    }
}

/* Identifies the node's unmuted faults. 0 if it has none. */
static uint64_t digest_of(const struct node *node, const struct findings *findings, int64_t now)
{
    uint64_t digest = 0;
    array_each (fault, findings)
        if (node_suffers(node, fault, now))
            digest += text_hash((uint64_t)finding_since(fault), fault->code, strlen(fault->code));
    return digest;
}

/* Sends the node its faults if that is due, and then leaves them in `faults`. */
static bool notify_node(struct quorum *quorum, const struct blames *blames, struct node *node,
                        struct findings *faults)
{
    int64_t now = quorum->now, steady = clock_steady();
    struct failure_notice *notice = &session_of(node)->failure_notice;
    uint64_t all = digest_of(node, &node->findings, now);
    if (all ? all == notice->digest && notice->sends >= SENDS
            : !blames_module_fault(blames, node->module))
        return false;
    confirmed_faults(quorum, blames, node, faults);
    bool is_indirect = !faults->count;
    if (is_indirect)
        confirmed_module_fault(quorum, blames, node, faults);
    if (!faults->count)
        return false;
    uint64_t digest = digest_of(node, faults, now);
    if (digest != notice->digest) {
        int64_t delay = is_indirect ? INDIRECT_DELAY : 0;
        *notice = (struct failure_notice){digest, .due = steady + delay};
        expect_answers(delay);
    }
    if (notice->sends >= SENDS || steady < notice->due)
        return false;
    notice->due = steady + (INDIRECT_DELAY << notice->sends++);
    prepare_for_users(faults, now);
    if (notice->sends == 1)
        salloc_notices_add(node->name, faults);
    node_send_command(node, &(struct node_command){COMMAND_FAILED, .message.findings = *faults});
    return true;
}

static void relay_add(struct relay *relay, const struct node *node, const struct findings *faults)
{
    const struct cluster *cluster = node_table();
    size_t index = (size_t)(node - cluster->nodes.at);
    if (!relay->faults) {
        relay->faults = xcalloc(cluster->nodes.count, sizeof *relay->faults);
        relay->is_due = xcalloc(cluster->nodes.count, sizeof *relay->is_due);
    }
    relay->is_due[index] = session_of(node)->failure_notice.sends > 1;
    array_each (fault, faults)
        finding_set_nodes(findings_copy(&relay->faults[index], fault), node->name);
}

static void add_hit_node(const struct hit *hit, void *nodes)
{
    names_add(nodes, hit->node);
}

/* Tells a job through its batch host of the first failing node that has not reported it. */
static void relay_to_job(const struct allocation *job, void *context)
{
    const struct relay *relay = context;
    const struct cluster *cluster = node_table();
    struct node *host = cluster_find(cluster, job->host);
    auto_names struct names nodes = {0}, reported = {0};
    bool has_read_hits = false;
    hostlist_expand(&nodes, job->nodes);
    array_each (name, &nodes) {
        const struct node *node = cluster_find(cluster, *name);
        if (!host || !node || node == host || !relay->faults[node - cluster->nodes.at].count)
            continue;
        if (!has_read_hits)
            db_hits_of_run(job->job, job->uid, job->generation, add_hit_node, &reported);
        has_read_hits = true;
        if (names_has(&reported, *name))
            continue;
        if (!relay->is_due[node - cluster->nodes.at]) {
            expect_answers(INDIRECT_DELAY);
            continue;
        }
        node_send_command(host, &(struct node_command){
                                    COMMAND_PEER_FAILED,
                                    .step = {job->job, job->restart, STEP_BATCH, job->uid},
                                    .message.findings = relay->faults[node - cluster->nodes.at]});
        return;
    }
}

void failure_notices_send(const struct blames *blames, int64_t now)
{
    struct quorum quorum = {node_table(), hub_config(), now};
    struct relay relay = {0};
    array_each (node, &node_table()->nodes) {
        auto_findings struct findings faults = {0};
        if (notify_node(&quorum, blames, node, &faults) &&
            !findings_find(&faults, CODE_MODULE_FAILING))
            relay_add(&relay, node, &faults);
    }
    quorum_free(&quorum);
    if (!relay.faults)
        return;
    db_allocations_each(relay_to_job, &relay);
    for (size_t i = 0; i < node_table()->nodes.count; i++)
        findings_free(&relay.faults[i]);
    free(relay.faults);
    free(relay.is_due);
}

bool failure_notices_await_answers(void)
{
    return clock_steady() < answers_due || salloc_notices_are_pending();
}
