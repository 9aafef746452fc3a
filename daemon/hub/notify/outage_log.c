#include "hub/notify/outage_log.h"

#include "base/clock.h"
#include "hub/cluster/liveness.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/drain/controller.h"
#include "hub/policy/outage.h"
#include "hub/slurm/view.h"

static struct outages outages;
static int64_t updated_at; /* on the steady clock; 0 until the history has been read */

static bool load_entry(const struct action_record *action, void *context)
{
    (void)context;
    if (action->evidence->count)
        outages_record(&outages, action->verb, action->evidence->at);
    return true;
}

/* An outage is real in a dry run too, so its entries are never marked as one. */
static int write_entry(const struct outage *outage, const char *verb)
{
    const struct finding *finding = outage->evidence.at;
    auto_free char *reason =
        outage->recorded ? text_format("not seen for %s; it began as: %s",
                                       text_duration(outage->absent_for / SECOND * SECOND).text,
                                       finding->summary)
                         : xstrdup(finding->summary);
    db_begin(true);
    db_action_add(&(struct action_record){.verb = verb,
                                          .nodes = text_or(finding->nodes, ""),
                                          .code = finding->code,
                                          .reason = reason,
                                          .actor = "rollcall",
                                          .evidence = (struct findings *)&outage->evidence});
    return db_commit();
}

void outage_log_update(void)
{
    int64_t now = clock_steady();
    if (!slurm_view())
        return;
    if (!updated_at) {
        db_actions_each_with_verb(OUTAGE_BEGAN, OUTAGE_ENDED, INT64_MIN, load_entry, NULL);
        updated_at = now;
    }
    auto_findings struct findings findings = {0};
    findings_append(&findings, &drain_plan()->blames.findings);
    liveness_findings(&findings);
    outages_update(&outages, node_table(), &findings, now - updated_at);
    updated_at = now;
    for (size_t i = outages.count; i-- > 0;) {
        const struct outage *outage = &outages.at[i];
        const char *verb = outage_due(outage, hub_config());
        if (!verb)
            continue;
        if (write_entry(outage, verb) < 0)
            return; /* it is still due at the next update */
        outages_record(&outages, verb, outage->evidence.at);
    }
}

void outage_log_close(void)
{
    outages_free(&outages);
    updated_at = 0;
}
