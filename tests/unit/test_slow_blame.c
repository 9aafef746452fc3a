/* When evidence explains a straggler, and when a slow node becomes a suspect. */
#include "hub/suspects/slow_nodes.h"
#include "job/slow_blame.h"
#include "simulation.h"

/* Four nodes with two ranks each. */
#define NODES 4
static struct step_report *reports;

static void clear(void)
{
    reports = reports ? reports : xcalloc(NODES, sizeof *reports);
    for (size_t i = 0; i < NODES; i++) {
        step_report_free(&reports[i]);
        snprintf(reports[i].node, sizeof reports[i].node, "n%zu", i);
        reports[i].timing = (struct step_timing){.world = "world", .size = 8, .until = HOUR};
    }
}

static struct slow_cause *cause(size_t node, const char *ranks, enum slow_cause_kind kind,
                                int64_t percent)
{
    struct slow_cause *added = array_push(&reports[node].slow_causes);
    *added = (struct slow_cause){kind, xstrdup("world"), {0}, true, percent, xstrdup("a reason")};
    ranges_parse(&added->ranks, ranks);
    return added;
}

/* "BLAME CAUSE" of a straggler on n1 that costs the others half of the last minute. */
static const char *blamed(const char *ranks)
{
    const struct step_report *all[] = {&reports[0], &reports[1], &reports[2], &reports[3]};
    struct straggler straggler = {.lost = 50, .duration = MINUTE};
    auto_findings struct findings found = {0};
    struct finding *finding =
        findings_add(&found, CODE_SLOW_STRAGGLER, SEVERITY_INFO, BLAME_JOB, "slow");
    ranges_parse(&straggler.ranks, ranks);
    names_add(&straggler.nodes, "n1");
    slow_blame_apply(&straggler, &(struct world_reports){all, COUNT(all)}, finding);
    ranges_free(&straggler.ranks);
    names_free(&straggler.nodes);
    const struct evidence *kind = finding_evidence(finding, "cause");
    assert_int_equal(finding->severity,
                     finding->blame == BLAME_NODE ? SEVERITY_WARN : SEVERITY_INFO);
    return format("%s %s", blame_names[finding->blame], kind ? kind->text : "-");
}

TEST(only_a_cause_outside_the_job_blames_the_node)
{
    clear();
    assert_string_equal(blamed("2"), "job -");
    struct slow_cause *swap = cause(1, "2", CAUSE_SWAP, 50);
    assert_string_equal(blamed("2"), "node swap");
    swap->outside = false;
    assert_string_equal(blamed("2"), "job swap");
}

TEST(a_cause_must_fit_the_timing)
{
    clear();
    struct slow_cause *competitor = cause(1, "2", CAUSE_COMPETITOR, 12);
    assert_string_equal(blamed("2"), "job -");
    competitor->percent = 45;
    assert_string_equal(blamed("2"), "node competitor");
    assert_string_equal(blamed("3"), "job -");
    competitor->until = HOUR - 10 * SECOND;
    assert_string_equal(blamed("2"), "node competitor");
    competitor->until = HOUR - 50 * SECOND;
    assert_string_equal(blamed("2"), "job -");
    competitor->until = 0;
    text_replace(&competitor->world, "earlier");
    assert_string_equal(blamed("2"), "job -");
}

TEST(what_fast_ranks_have_too_is_no_cause)
{
    clear();
    cause(1, "2-3", CAUSE_LINK, 0);
    assert_string_equal(blamed("2"), "job -");
    cause(2, "4-5", CAUSE_LINK, 0);
    assert_string_equal(blamed("2-3"), "node link");
    cause(3, "6-7", CAUSE_LINK, 0);
    assert_string_equal(blamed("2-3"), "job -");
}

TEST(remote_memory_is_the_jobs_own)
{
    clear();
    findings_add(&reports[1].findings, CODE_BINDING_REMOTE_MEMORY, SEVERITY_WARN, BLAME_JOB, "far")
        ->ranks = xstrdup("2");
    assert_string_equal(blamed("2"), "job remote-memory");
    assert_string_equal(blamed("3"), "job -");
}

/* Each of 8 nodes has run 100 jobs. `users` were each slow `each` times on n1, and every other node
 * was slow `elsewhere` times. */
static size_t suspects(int64_t users, int64_t each, int64_t elsewhere, int64_t age)
{
    CLEANUP(outcomes_free) struct outcomes outcomes = {0};
    struct slow_jobs slow = {0};
    auto_findings struct findings found = {0};
    for (size_t i = 0; i < 800; i++) {
        struct outcome *outcome = array_push(&outcomes);
        outcome->started = sim.now - 1;
        indexes_add(&outcome->nodes, i % 8);
    }
    for (int64_t i = 0; i < users * each; i++)
        *array_push(&slow) = (struct slow_job){0, i, i % users, sim.now - age};
    for (int64_t i = 0; i < 7 * elsewhere; i++)
        *array_push(&slow) = (struct slow_job){(size_t)(1 + i % 7), i, i % 5, sim.now - age};
    slow_nodes_judge(&slow, &outcomes, &sim.cluster, sim.now, &found);
    free(slow.at);
    array_each (finding, &found) {
        assert_string_equal(finding->nodes, "n1");
        assert_false(finding_is_fault(finding));
    }
    return found.count;
}

TEST(a_node_that_is_slow_for_several_users_is_a_suspect)
{
    sim_start(8, 4);
    assert_int_equal(suspects(4, 1, 0, 1), 1);
    assert_int_equal(suspects(1, 90, 0, 1), 0);
    assert_int_equal(suspects(2, 40, 0, 1), 0);
    assert_int_equal(suspects(4, 1, 0, 15 * DAY), 0);
    assert_int_equal(suspects(5, 3, 10, 1), 0);
    assert_int_equal(suspects(5, 10, 10, 1), 1);
    sim.cluster.nodes.at[0].hold.repaired_at = sim.now;
    assert_int_equal(suspects(5, 10, 10, 1), 0);
}
