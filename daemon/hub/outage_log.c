#include "outage_log.h"

#include "base/clock.h"
#include "hub.h"

static void load(struct outage_log *log, struct hub *hub)
{
    store_each (row, &hub->store,
                "SELECT verb, evidence FROM action WHERE verb IN (?, ?) ORDER BY id",
                TEXT(OUTAGE_BEGAN), TEXT(OUTAGE_ENDED)) {
        auto_json json_object *stored = row_json(row, 1);
        auto_findings struct findings evidence = {0};
        json_findings(stored, &evidence);
        if (evidence.count)
            outages_record(&log->outages, row_text(row, 0), evidence.at);
    }
}

/* An outage is real in a dry run too, so its entries are never marked as pretended. */
static int write_entry(struct hub *hub, const struct outage *outage, const char *verb)
{
    const struct finding *finding = outage->evidence.at;
    auto_free char *reason =
        outage->recorded ? text_format("not seen for %s; it began as: %s",
                                       text_duration(outage->absent_for / SECOND * SECOND).text,
                                       finding->summary)
                         : strdup(finding->summary);
    store_begin(&hub->store, true);
    record_action(hub, &(struct deed){.verb = verb,
                                      .nodes = text_or(finding->nodes, ""),
                                      .code = finding->code,
                                      .reason = reason,
                                      .actor = "rollcall",
                                      .evidence = &outage->evidence});
    return record_commit(hub);
}

void outage_log_update(struct outage_log *log, struct hub *hub)
{
    int64_t now = clock_steady();
    if (!hub->view)
        return;
    if (!log->updated_at) {
        load(log, hub);
        log->updated_at = now;
    }
    auto_findings struct findings findings = {0};
    findings_append(&findings, &hub->drainer.plan.blames.findings);
    findings_append(&findings, &hub->silences);
    outages_update(&log->outages, &hub->cluster, &findings, now - log->updated_at);
    log->updated_at = now;
    for (size_t i = log->outages.count; i-- > 0;) {
        const struct outage *outage = &log->outages.at[i];
        const char *verb = outage_due(outage, &hub->service.config);
        if (!verb)
            continue;
        if (write_entry(hub, outage, verb) < 0)
            return; /* it is still due at the next update */
        outages_record(&log->outages, verb, outage->evidence.at);
    }
}
