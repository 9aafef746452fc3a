/* Decides when to search slurmd's log for a failed Prolog or Epilog, and records the result. */
#include "hub/policy/job_scripts.h"

#include "hub/policy/policy.h"

/* While jobs run another script can fail at any time, so a result is good for only this long. */
#define RESULT_LIFETIME (5 * SECOND)
/* While jobs run the log is also searched at this interval, before it is rotated away. */
#define BUSY_INTERVAL (5 * MINUTE)

static bool applies(const struct node *node)
{
    return node->has_job_scripts && !node->hold.dry_run &&
           (node->hold.kind == HOLD_NODE || node->hold.kind == HOLD_MODULE);
}

void job_scripts_observe(struct node *node)
{
    struct hold *hold = &node->hold;
    if (!applies(node) || !node->busy)
        return;
    node->hold_changed |= !hold->ran_jobs || hold->scripts_passed;
    hold->ran_jobs = true;
    hold->scripts_passed = false;
}

bool job_scripts_ask(struct node *node, const struct config *config, int64_t now,
                     struct script_query *query)
{
    if (!applies(node) || node->hold.scripts_passed || node->script_failure || !node->current)
        return false;
    int64_t wait = hold_time(&node->hold, config);
    bool due = node->passing_since && wait >= 0 && now - node->passing_since >= wait;
    int64_t interval = node->busy && !due ? BUSY_INTERVAL : RESULT_LIFETIME;
    bool jobs_ended = node->scripts_asked_busy && !node->busy;
    if (!jobs_ended && now - node->scripts_asked_at < interval)
        return false;
    node->scripts_asked_at = now;
    node->scripts_asked_busy = node->busy;
    *query = (struct script_query){now, node->hold.began, node->busy};
    return true;
}

void job_scripts_record(struct node *node, const struct script_query *query,
                        enum script_result result, const char *detail)
{
    struct hold *hold = &node->hold;
    if (!applies(node) || query->hold_began != hold->began)
        return;
    if (result == SCRIPTS_FAILED) {
        text_replace(&node->script_failure, detail);
    } else if (result == SCRIPTS_PASSED && query->busy) {
        node->scripts_passed_at = query->asked_at;
    } else if (result == SCRIPTS_PASSED || !hold->ran_jobs) {
        hold->scripts_passed = node->hold_changed = true;
    } else if (result == SCRIPTS_UNREADABLE && !query->busy) {
        auto_free char *text =
            text_format("cannot tell whether the Prolog and Epilog of its last jobs passed: %s",
                        text_or(detail, "slurmd's log is unreadable"));
        text_replace(&node->script_failure, text);
    }
}

bool job_scripts_passed(const struct node *node, int64_t now)
{
    if (!applies(node))
        return true;
    return !node->script_failure &&
           (node->hold.scripts_passed ||
            (node->busy && now - node->scripts_passed_at < RESULT_LIFETIME));
}
