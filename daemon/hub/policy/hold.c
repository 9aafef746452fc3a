/* Tracks which nodes Rollcall holds, and what admins and Slurm have done to them since. */
#include <stdio.h>

#include "finding/codes.h"
#include "health/checks/list.h"
#include "hub/policy/job_scripts.h"
#include "hub/policy/repair.h"

#define MAX_REASON 240

struct action *plan_add(struct plan *plan, enum verb verb, enum hold_kind kind, const char *code,
                        const char *summary)
{
    char reason[MAX_REASON];
    auto_free char *text = verb <= VERB_RELABEL ? text_format(REASON_PREFIX "%s: %s", code, summary)
                                                : xstrdup(summary);
    text_set(reason, text);
    struct action *action = array_push(&plan->actions);
    *action = (struct action){.verb = verb, .kind = kind, .reason = xstrdup(reason)};
    text_set(action->code, code);
    return action;
}

void plan_free(struct plan *plan)
{
    array_each (action, &plan->actions) {
        free(action->nodes.at);
        free(action->reason);
        findings_free(&action->evidence);
    }
    free(plan->actions.at);
    blames_free(&plan->blames);
    findings_free(&plan->findings);
    *plan = (struct plan){0};
}

int64_t hold_time(const struct hold *hold, const struct config *config)
{
    if (hold->provisional)
        return 0;
    int relapses = 0;
    for (size_t i = 1; i < COUNT(hold->drains); i++)
        relapses += hold->drains[i] && hold->drains[0] - hold->drains[i] < RELAPSE_WINDOW;
    bool waits = hold->kind == HOLD_ADMIN || hold->reboot == REBOOT_FAILED;
    return waits || relapses >= MAX_RELAPSES ? -1 : config->hold << relapses;
}

static void release(struct node *node)
{
    node->hold.kind = HOLD_NONE;
    node->hold.code[0] = '\0';
    node->hold.reboot = REBOOT_NONE;
    node->hold.unsure = node->hold.provisional = false;
    node->hold.ran_jobs = node->hold.scripts_passed = false;
    node->hold.began = node->hold.powered_up_at = node->hold.power_ups = 0;
    node->scripts_asked_at = node->scripts_passed_at = 0;
    text_replace(&node->script_failure, NULL);
    node->hold_changed = true;
}

static void forget_drains(struct node *node)
{
    release(node);
    memset(node->hold.drains, 0, sizeof node->hold.drains);
    if (node->hold.dry_run)
        node->hold.rebooted_at = 0;
    node->hold.taken_over = node->hold.dry_run = false;
}

void policy_record(struct node *node, const struct action *action, bool dry_run, int64_t now)
{
    struct hold *hold = &node->hold;
    if (dry_run && hold->kind != HOLD_NONE && !hold->dry_run)
        return; /* a dry run leaves real drains as they are */
    node->hold_changed = true;
    node->passing_since = 0;
    if (action->verb == VERB_RESUME) {
        forget_drains(node);
        hold->resumed_at = hold->repaired_at = now;
    } else if (action->verb == VERB_REBOOT) {
        hold->reboot = REBOOT_ASKED;
        hold->rebooted_at = now;
    } else if (action->verb == VERB_POWER_UP) {
        hold->power_ups++;
        hold->powered_up_at = now;
    } else if (action->verb == VERB_GIVE_UP) {
        hold->reboot = REBOOT_FAILED;
    } else if (action->verb == VERB_RETURN || action->verb == VERB_TAKEN_OVER) {
        release(node);
        hold->taken_over = action->verb == VERB_TAKEN_OVER;
    } else {
        if (hold->kind == HOLD_NONE)
            hold->began = now;
        if ((hold->kind == HOLD_NONE || hold->provisional) && action->kind != HOLD_ADMIN &&
            !action->provisional) {
            memmove(hold->drains + 1, hold->drains, sizeof hold->drains - sizeof *hold->drains);
            hold->drains[0] = now;
        }
        hold->kind = action->kind;
        hold->provisional = action->provisional;
        hold->dry_run = dry_run;
        hold->taken_over = false;
        text_set(hold->code, action->code);
    }
}

void policy_mark_unconfirmed(struct node *node)
{
    node->hold.unsure = node->hold_changed = true;
}

/* Records one observed change; neighbours with the same change share an action. */
static void record_change(struct cluster *cluster, struct node *node, struct plan *noticed,
                          struct action change, int64_t now)
{
    struct action *action =
        noticed->actions.count ? &noticed->actions.at[noticed->actions.count - 1] : NULL;
    if (!action || action->verb != change.verb || action->provisional != change.provisional ||
        !text_equal(action->reason, change.reason))
        action = plan_add(noticed, change.verb, change.kind, change.code, change.reason);
    action->provisional = change.provisional;
    indexes_add(&action->nodes, (size_t)(node - cluster->nodes.at));
    policy_record(node, &change, false, now);
}

/* A drain with our prefix that we do not remember, or remember with another code: the hub died
 * before it could note it, or has started empty or from a backup. */
static struct action adoption(const struct node *node)
{
    struct action change = {.verb = VERB_ADOPT, .kind = HOLD_NODE, .reason = node->reason};
    const char *code = text_or(text_after(node->reason, REASON_PREFIX), "");
    snprintf(change.code, sizeof change.code, "%.*s", (int)strcspn(code, ": "), code);
    if (code_family(change.code) == FAMILY_MODULE)
        change.kind = HOLD_MODULE;
    else if (!check_for_code(change.code))
        change.kind = HOLD_ADMIN; /* no check can show that the fault is over */
    change.provisional = change.kind == HOLD_NODE && node->maintenance &&
                         (node->hold.kind == HOLD_NONE || node->hold.provisional);
    return change;
}

static void observe_slurm(struct cluster *cluster, struct node *node, struct plan *noticed,
                          int64_t now)
{
    bool held = node->hold.kind != HOLD_NONE && !node->hold.dry_run;
    bool ours = node->owner == OWNER_US && node->drained;
    struct action change = {0};
    bool unsure = node->hold.unsure;
    node->hold_changed |= unsure;
    node->hold.unsure = false;
    text_set(change.code, node->hold.code);
    if (held && unsure && node->owner == OWNER_NONE) {
        change.verb = VERB_RETURN;
        change.provisional = node->hold.provisional;
        change.reason = "found in service after an outage";
    } else if (held && node->owner == OWNER_NONE && node->suspended &&
               text_after(node->reason, REASON_PREFIX)) {
        /* An admin's resume would have cleared the reason too. */
        change.verb = VERB_RETURN;
        change.provisional = node->hold.provisional;
        change.reason = "Slurm lifted the drain when it powered the node down";
    } else if (held && node->owner == OWNER_OTHER) {
        change.verb = VERB_TAKEN_OVER;
        change.reason = (char *)text_or(node->reason, "no reason given");
    } else if ((held && !ours) || (node->hold.taken_over && node->owner == OWNER_NONE)) {
        change.verb = VERB_RESUME;
        change.reason = "resumed in Slurm; this stands until there is new evidence";
    } else if (ours && !node_lost_reason(node) &&
               (!held || !text_equal(adoption(node).code, node->hold.code))) {
        change = adoption(node);
    } else {
        return;
    }
    record_change(cluster, node, noticed, change, now);
}

static void observe_reboot(struct cluster *cluster, struct node *node, const struct config *config,
                           struct plan *noticed, int64_t now)
{
    struct action change = {.verb = VERB_GIVE_UP,
                            .reason = (char *)repair_failure(node, config, now)};
    if (!change.reason)
        return;
    text_set(change.code, node->hold.code);
    record_change(cluster, node, noticed, change, now);
}

/* A node that Slurm only marks as down comes back by itself, without a repair. */
static void observe_repair(struct node *node, int64_t now)
{
    struct hold *hold = &node->hold;
    bool in_repair = node->owner == OWNER_OTHER && (node->drained || hold->in_repair);
    if (hold->in_repair && node->owner == OWNER_NONE)
        hold->repaired_at = now;
    node->hold_changed |= in_repair != hold->in_repair;
    hold->in_repair = in_repair;
}

/* A fault of the site's keeps out only the nodes that were drained for it. */
static bool keeps_out(const struct node *node, const struct finding *finding,
                      const struct blames *blames, int64_t now)
{
    if (finding_is_fault(finding) && text_equal(finding->code, node->hold.code))
        return true;
    if (!node_suffers(node, finding, now))
        return false;
    if (!blames_cover(blames, finding))
        return true;
    const char *shared = code_find(finding->code)->shared;
    return node->hold.kind == HOLD_MODULE && shared &&
           (!node->module_failed_in || text_equal(shared, node->module_failed_in));
}

/* Whether any node of the module, or of a larger one, reports. A new or cut-off hub knows nothing
 * of it. */
static bool is_heard(const struct cluster *cluster, size_t module)
{
    if (module == NO_MODULE)
        return true;
    for (; module != NO_MODULE; module = module_above(cluster, module))
        array_each (index, &cluster->modules.at[module].members)
            if (cluster->nodes.at[*index].current)
                return true;
    return false;
}

static bool passes(const struct node *node, const struct blames *blames, int64_t now)
{
    if (node->hold.kind == HOLD_MODULE && blames_module_fault(blames, node->module))
        return false;
    if (!node->has_reported) /* drained only as a member of its module */
        return node->hold.kind == HOLD_MODULE && is_heard(blames->cluster, node->module);
    const struct check *check = check_for_code(node->hold.code);
    array_each (finding, &node->findings) {
        bool unknown = text_equal(finding->code, CODE_CHECK_UNKNOWN);
        if (keeps_out(node, finding, blames, now))
            return false;
        /* A module's drain does not record its check, so any check of a shared component counts. */
        if (unknown &&
            (check ? text_equal(finding->subject, check->name) : check_is_shared(finding->subject)))
            return false;
    }
    /* A suspended node cannot report, so its last report applies. */
    return node->suspended || (node->current && (!node->absent || node->maintenance));
}

void policy_observe(struct cluster *cluster, const struct config *config, int64_t now,
                    struct plan *noticed)
{
    struct blames blames;
    blames_assess(&blames, cluster, config, now);
    array_each (node, &cluster->nodes) {
        if (node->hold.test) {
            node->passing_since = 0;
            continue;
        }
        if (node->hold.dry_run && config->drain != DRAIN_DRY_RUN)
            forget_drains(node);
        observe_slurm(cluster, node, noticed, now);
        observe_repair(node, now);
        job_scripts_observe(node);
        observe_reboot(cluster, node, config, noticed, now);

        const struct module_fault *module_fault = blames_module_fault(&blames, node->module);
        if (module_fault)
            node->module_failed_in = module_fault->shared;
        blames_remember(&blames, node, now);
        if (node->hold.kind == HOLD_NONE || !passes(node, &blames, now))
            node->passing_since = 0;
        else if (!node->passing_since || node->passing_since > now)
            node->passing_since = now;
    }
    blames_free(&blames);
}
