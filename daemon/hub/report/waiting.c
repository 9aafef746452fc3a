/* Each node is listed once, in the first state that applies. Nodes with the same state and code
 * share a finding. */
#include "hub/report/waiting.h"

#include "hub/policy/policy.h"

/* In the order in which they are listed. */
enum state {
    STATE_IN_SERVICE,
    STATE_WOULD_DRAIN,
    STATE_FAILED_TEST,
    STATE_RELAPSING,
    STATE_UNMENDED,
    STATE_NEEDS_RESUME,
    STATE_FAILING,
    STATE_SILENT,
    STATE_OUT_IN_SLURM,
    STATE_NONE,
};

#define REPAIR "For a ticket, use rollcall evidence. After the repair, use rollcall resume --test."

static const struct wording {
    const char *name, *phrase, *advice;
} wordings[] = {
    {"in-service", "failing but in service", "rollcall status shows what keeps it from a drain."},
    {"would-drain", "would be drained", "With drain = on, no job would start there."},
    {"failed-test", "failed the repair test, out", REPAIR},
    {"relapsing", "relapsed, drained", REPAIR},
    {"unmended", "not fixed by a reboot, drained", REPAIR},
    {"needs-resume", "drained", REPAIR},
    {"failing", "still failing, drained", REPAIR},
    {"silent", "silent", "Check that rollcalld runs there and reaches the hub."},
    {"out-in-slurm", "out in Slurm", "Rollcall did not set this reason, and will not lift it."},
};

/* Why one node waits. It borrows its texts. */
struct cause {
    enum state state;
    const char *code, *summary;
    int64_t since;               /* 0 if unknown */
    const struct finding *fault; /* of a node in service */
};

/* The nodes with one cause. `cause` is that of the one that has waited longest. */
struct cause_group {
    char *key;
    struct cause cause;
    struct names nodes;
    bool varies; /* their summaries differ */
    UT_hash_handle hh;
};

static const char *without_prefix(const char *reason, const char *code)
{
    const char *rest = text_after(text_after(text_after(reason, REASON_PREFIX), code), ": ");
    return text_or(rest, text_or(reason, code_find(code)->meaning));
}

static bool is_returning(const struct node *node, const struct config *config)
{
    if (node->hold.test)
        return true;
    return node->hold.kind != HOLD_NONE && hold_time(&node->hold, config) >= 0 &&
           (node->passing_since || (node->hold.reboot == REBOOT_ASKED && !node->hold.dry_run));
}

static struct cause cause_of_hold(const struct report_facts *facts, const struct node *node,
                                  const struct downtime *downtime)
{
    const struct hold *hold = &node->hold;
    enum state state = hold->dry_run                        ? STATE_WOULD_DRAIN
                       : hold->kind == HOLD_ADMIN           ? STATE_NEEDS_RESUME
                       : hold->reboot == REBOOT_FAILED      ? STATE_UNMENDED
                       : hold_time(hold, facts->config) < 0 ? STATE_RELAPSING
                                                            : STATE_FAILING;
    const char *reason =
        hold->dry_run || !text_or(node->reason, NULL) ? downtime->reason : node->reason;
    return (struct cause){state, hold->code, without_prefix(reason, hold->code), downtime->began};
}

static struct cause cause_of(const struct report_facts *facts, const struct node *node,
                             const struct node_downtimes *past)
{
    const struct downtime *downtime = downtime_current(past);
    const struct history_entry *test = past ? past->failed_test : NULL;
    int64_t since = downtime ? downtime->began : 0;
    if (test && (node->drained || node->down) && test->time > max64(since, node->hold.repaired_at))
        return (struct cause){STATE_FAILED_TEST, CODE_NODE_TEST_FAILED, test->error, since};
    if (node->hold.kind != HOLD_NONE && downtime)
        return cause_of_hold(facts, node, downtime);
    if (node->owner == OWNER_OTHER && (node->drained || (node->down && !node->absent)))
        return (struct cause){STATE_OUT_IN_SLURM, CODE_NODE_OUT_OF_SERVICE,
                              text_or(node->reason, "no reason given"), since};
    if (node->absent)
        return (struct cause){STATE_NONE};
    if (node->silent && !node->silence_explained && !node_mutes(node, CODE_NODE_SILENT, facts->now))
        return (struct cause){STATE_SILENT, CODE_NODE_SILENT,
                              node->has_reported ? "rollcalld has stopped reporting"
                                                 : "rollcalld has never reported",
                              node->has_reported ? node->silent_since : 0};
    array_each (finding, &node->findings)
        if (node_suffers(node, finding, facts->now) && !blames_cover(facts->blames, finding))
            return (struct cause){STATE_IN_SERVICE, finding->code, finding->summary,
                                  finding_since(finding), finding};
    return (struct cause){STATE_NONE};
}

static void add_node(struct cause_group **groups, const struct node *node,
                     const struct cause *cause)
{
    /* The reasons that people give each mean something else. */
    bool by_reason =
        cause->state == STATE_OUT_IN_SLURM || text_equal(cause->code, CODE_ADMIN_DRAIN);
    char *key = text_format("%d %s %s", cause->state, cause->code, by_reason ? cause->summary : "");
    struct cause_group *group;
    HASH_FIND_STR(*groups, key, group);
    if (group) {
        free(key);
    } else {
        group = xcalloc(1, sizeof *group);
        *group = (struct cause_group){key, *cause};
        HASH_ADD_STR(*groups, key, group);
    }
    group->varies |= !text_equal(cause->summary, group->cause.summary);
    if (cause->since && cause->since < group->cause.since)
        group->cause = *cause;
    names_add(&group->nodes, node->name);
}

/* What an admin did on purpose comes last. */
static int rank_of(const struct cause *cause)
{
    return text_equal(cause->code, CODE_ADMIN_DRAIN) ? STATE_OUT_IN_SLURM : (int)cause->state;
}

static int compare_groups(const struct cause_group *a, const struct cause_group *b)
{
    int order = rank_of(&a->cause) - rank_of(&b->cause);
    return order ? order : (int)b->nodes.count - (int)a->nodes.count;
}

static void describe(struct cause_group *group, int64_t now, struct findings *out)
{
    const struct cause *cause = &group->cause;
    const struct wording *wording = &wordings[cause->state];
    bool fails = rank_of(cause) < STATE_SILENT;
    enum blame blame = !fails                                      ? BLAME_UNKNOWN
                       : code_family(cause->code) == FAMILY_MODULE ? BLAME_MODULE
                                                                   : BLAME_NODE;
    auto_free char *nodes = hostlist_fold(&group->nodes);
    auto_free char *age = cause->since
                              ? text_format(" for %s%s", group->nodes.count > 1 ? "up to " : "",
                                            text_duration(max64(now - cause->since, SECOND)).text)
                              : NULL;
    struct finding *finding = findings_add(
        out, cause->code, fails ? SEVERITY_FAIL : SEVERITY_WARN, blame, "%s %s%s: %s%s",
        report_short_nodes(nodes, (int64_t)group->nodes.count).text, wording->phrase,
        text_or(age, ""), group->varies ? "on one, " : "", text_or(cause->summary, ""));
    finding_advise(finding, "%s", wording->advice);
    finding_set_nodes(finding, nodes);
    finding_set_text(finding, "state", wording->name);
    finding_set_number(finding, "count", (int64_t)group->nodes.count);
    if (cause->since)
        finding_set_number(finding, "since", cause->since);
    const struct evidence *owner = cause->fault ? finding_evidence(cause->fault, "uid") : NULL;
    if (owner) /* by which it is hidden from other users */
        finding_set_number(finding, "uid", owner->number);
}

/* Whether the finding is only about held nodes, which are listed with their holds. */
static bool repeats_holds(const struct finding *finding, const struct cluster *cluster)
{
    auto_names struct names names = {0};
    if (!finding_is_fault(finding) && finding->blame != BLAME_NODE)
        return false;
    hostlist_expand(&names, finding->nodes);
    array_each (name, &names) {
        const struct node *node = cluster_find(cluster, *name);
        if (node && node->hold.kind == HOLD_NONE)
            return false;
    }
    return names.count;
}

void waiting_find(const struct report_facts *facts, struct node_downtimes *downtimes,
                  struct cluster_report *report)
{
    struct cause_group *groups = NULL;
    auto_names struct names returning = {0};
    array_each (finding, &facts->site)
        if (finding->severity > SEVERITY_INFO && !repeats_holds(finding, facts->cluster))
            findings_copy(&report->waiting, finding);
    findings_sort(&report->waiting);

    array_each (node, &facts->cluster->nodes) {
        struct cause cause = cause_of(facts, node, downtimes_find(downtimes, node->name));
        if (is_returning(node, facts->config))
            names_add(&returning, node->name);
        else if (cause.state != STATE_NONE)
            add_node(&groups, node, &cause);
    }
    report->returning = returning.count ? hostlist_fold(&returning) : NULL;

    HASH_SORT(groups, compare_groups);
    struct cause_group *group = groups;
    HASH_CLEAR(hh, groups);
    for (struct cause_group *next; group; group = next) {
        next = group->hh.next;
        describe(group, facts->now, &report->waiting);
        names_free(&group->nodes);
        free(group->key);
        free(group);
    }
}
