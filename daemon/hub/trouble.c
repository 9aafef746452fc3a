/* The hub's own troubles: a database that is damaged or cannot be written, a clock that steps, and
 * a slurmctld that dies before it has saved a drain. */
#include <microhttpd.h>

#include "base/clock.h"
#include "hub.h"
#include "hub/policy/times.h"

#define LEAST_STEP SECOND
#define SLURM_SAVES_WITHIN (10 * SECOND) /* it puts that off for up to five */

int64_t trouble_now(struct hub *hub)
{
    int64_t steady, now;
    do { /* the hub may be stopped between two readings */
        steady = clock_steady();
        now = clock_wall();
    } while (clock_steady() - steady > LEAST_STEP / 10);
    int64_t step = hub->clock_gap ? now - steady - hub->clock_gap : 0;
    hub->clock_gap = now - steady;
    if (llabs(step) < LEAST_STEP)
        return now;
    log_info("the clock was set %s by %s; holds and mutes keep their lengths",
             step < 0 ? "back" : "forward", text_duration(llabs(step)).text);
    array_each (node, &hub->cluster.nodes)
        times_follow(node, step);
    return now;
}

static bool is_unsaved(const struct node *node, int64_t seen)
{
    const struct hold *hold = &node->hold;
    return hold->kind != HOLD_NONE && !hold->pretend && seen < hold->began + SLURM_SAVES_WITHIN;
}

/* A drain that Slurm has lost must not pass for an admin's resume. `started` is in whole seconds.
 */
void trouble_notice_restart(struct hub *hub, int64_t started)
{
    int64_t seen = clock_wall() - (clock_steady() - hub->drainer.seen_at);
    if (started + SECOND <= seen)
        return;
    array_each (node, &hub->cluster.nodes)
        if (is_unsaved(node, seen))
            policy_mark_unconfirmed(node);
}

void trouble_findings(const struct hub *hub, struct findings *out)
{
    const struct store *store = &hub->store;
    store_monitor_findings(hub, out);
    if (store->damage.length)
        finding_advise(findings_add(out, CODE_HUB_DAMAGED, SEVERITY_FAIL, BLAME_SITE,
                                    "the hub's database %s is damaged, and is left as it is: %s",
                                    store->path, buf_text(&store->damage)),
                       "Nothing is stored, drained or returned. Stop the hub, and run rollcall-hub "
                       "--restore FILE or move the database away.");
    else if (store->failure.length)
        finding_advise(findings_add(out, CODE_HUB_CANNOT_STORE, SEVERITY_FAIL, BLAME_SITE,
                                    "the hub cannot write to %s: %s", store->path,
                                    buf_text(&store->failure)),
                       "Until it can, nothing is drained or returned, and the nodes keep their "
                       "events.");
}

json_object *trouble_overrule(const struct request *request, int *status, json_object *reply)
{
    if (!request->hub->store.damage.length || !request->route || !request->route->reads_store ||
        (*status != MHD_HTTP_OK && *status != MHD_HTTP_NOT_FOUND))
        return reply;
    json_object_put(reply);
    reply = json_object_new_object();
    json_set_text(reply, "error", "the hub's database is damaged; see: rollcall status");
    *status = MHD_HTTP_SERVICE_UNAVAILABLE;
    return reply;
}
