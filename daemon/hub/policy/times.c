/* Shifts a node's stored times when the wall clock steps. */
#include "hub/policy/times.h"

static void move(int64_t *time, int64_t step)
{
    if (*time)
        *time = max64(*time + step, 1);
}

void times_follow(struct node *node, int64_t step)
{
    struct hold *hold = &node->hold;
    int64_t *times[] = {&hold->resumed_at,    &hold->repaired_at,       &hold->rebooted_at,
                        &hold->muted_until,   &node->silent_since,      &node->passing_since,
                        &node->retry_at,      &node->mount_unblamed_at, &hold->began,
                        &hold->powered_up_at, &node->scripts_asked_at,  &node->scripts_passed_at,
                        &node->confirmed_at,  &node->reconnected_at};
    for (size_t i = 0; i < COUNT(times); i++)
        move(times[i], step);
    for (size_t i = 0; i < COUNT(hold->drains); i++)
        move(&hold->drains[i], step);
    for (size_t i = 0; i < COUNT(node->grace_entries); i++)
        move(&node->grace_entries[i].at, step);
    array_each (finding, &node->findings) {
        int64_t since = finding_since(finding);
        move(&since, step);
        finding_set_number(finding, "since", since);
    }
    node->findings_moved = node->findings.count > 0;
    node->hold_changed |= node->findings_moved || hold->drains[0] || hold->began ||
                          hold->resumed_at || hold->repaired_at || hold->rebooted_at ||
                          hold->muted_until;
}

void times_catch_up(struct node *node, int64_t now)
{
    const struct hold *hold = &node->hold;
    int64_t latest = max64(max64(hold->drains[0], hold->resumed_at),
                           max64(hold->repaired_at, hold->rebooted_at));
    latest = max64(latest, max64(hold->began, hold->powered_up_at));
    array_each (finding, &node->findings)
        latest = max64(latest, finding_since(finding));
    if (latest > now)
        times_follow(node, now - 1 - latest);
}
