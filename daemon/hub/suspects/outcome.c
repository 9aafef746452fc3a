#include "hub/suspects/outcome.h"

#include "job/verdict.h"

/* A node that dies never reports its end, and Slurm kills the step's other tasks. */
static bool lost_a_node(const struct parts *parts, const struct surroundings *around)
{
    bool lost = false, harmed = false;
    array_each (part, parts) {
        struct node_facts facts = around->node(around->context, part->node);
        if (!part->ended && !facts.silent && !facts.down)
            return false;
        lost |= !part->ended;
        harmed |= part->ended && part_has_failed_task(part);
    }
    return lost && harmed;
}

static bool is_own_doing(const struct finding *finding)
{
    return finding->blame == BLAME_JOB &&
           (text_after(finding->code, "launch.") || text_equal(finding->code, "crash.oom"));
}

enum ending ending_of(const struct parts *parts, const struct findings *found,
                      const struct surroundings *around)
{
    const struct part *first = parts->at;
    if (!parts->count || (!step_has_ranks(&first->step) && first->step.id != STEP_BATCH))
        return ENDING_MUTE;
    enum ending failed = step_has_ranks(&first->step) ? ENDING_STEP_FAILED : ENDING_SCRIPT_FAILED;
    const char *state = verdict_state(parts, found);
    if (text_equal(state, "running"))
        return lost_a_node(parts, around) ? failed : ENDING_MUTE;
    if (text_equal(state, "killed"))
        return ENDING_MUTE;
    array_each (finding, found)
        if (finding->severity == SEVERITY_FAIL && is_own_doing(finding))
            return ENDING_MUTE;
    /* mpirun's agents may end well whatever became of their ranks, and badly on a cancel. */
    if (findings_have(found, "hang.", SEVERITY_FAIL) ||
        findings_have(found, "crash.", SEVERITY_FAIL) ||
        findings_have(found, "launch.no-check-in", SEVERITY_FAIL))
        return failed;
    if (text_equal(state, "completed"))
        return ENDING_WELL;
    return first->proxy ? ENDING_MUTE : failed;
}

void ending_nodes(const struct parts *parts, enum ending ending, struct names *nodes)
{
    /* A script's list is its allocation, and one that ends well may have used little of it. */
    if (step_has_ranks(&parts->at[0].step) || ending != ENDING_WELL)
        hostlist_expand(nodes, text_or(parts_nodelist(parts), ""));
    array_each (part, parts)
        names_add(nodes, part->node);
}
