/* A command can be lost with its heartbeat, so each is repeated. A node ignores the repeats. */
#include "hub/drain/failure_notices.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/policy/confirmed_faults.h"

#define SENDS 4 /* 2, 4 and 8 s apart */

static void send_faults(struct node *node, struct findings *faults, int64_t now)
{
    array_each (fault, faults) {
        int64_t since = finding_since(fault);
        findings_redact(&(struct findings){fault, 1}, (uid_t)-1);
        text_replace(&fault->advice, NULL);
        finding_set_number(fault, "since", since);
        finding_set_number(fault, "age", max64(now - since, 0));
    }
    node_send_command(node, &(struct node_command){COMMAND_FAILED, .message.findings = *faults});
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

void failure_notices_send(const struct blames *blames, int64_t now)
{
    struct quorum quorum = {node_table(), hub_config(), now};
    int64_t steady = clock_steady();
    array_each (node, &node_table()->nodes) {
        uint64_t all = digest_of(node, &node->findings, now);
        if (!all)
            continue;
        struct failure_notice *notice = &session_of(node)->failure_notice;
        if (all == notice->digest && notice->sends >= SENDS)
            continue;
        auto_findings struct findings faults = {0};
        confirmed_faults(&quorum, blames, node, &faults);
        if (!faults.count)
            continue;
        uint64_t digest = digest_of(node, &faults, now);
        if (digest != notice->digest)
            *notice = (struct failure_notice){digest};
        if (notice->sends >= SENDS || steady < notice->due)
            continue;
        notice->due = steady + (SECOND << ++notice->sends);
        send_faults(node, &faults, now);
    }
    quorum_free(&quorum);
}
