/* Who is named from jobs' outcomes, and who is not. */
#include "../bench/month.h"
#include "hub/suspects/probing.h"
#include "simulation.h"

static struct outcomes record;

/* Jobs are added from the latest back, a few minutes apart. */
static struct outcome *job(int64_t uid, const char *nodes, bool failed)
{
    struct outcome *outcome = array_push(&record);
    *outcome = (struct outcome){.job = 100000 - (int64_t)record.count,
                                .uid = uid,
                                .started = sim.now - (int64_t)record.count * 5 * MINUTE,
                                .failed = failed};
    array_each (index, sim_select(nodes))
        indexes_add(&outcome->nodes, *index);
    return outcome;
}

static void start(void)
{
    outcomes_free(&record);
    sim_start(32, 4);
}

/* Each user runs jobs of this size all over the cluster. Those of the first `victims` users fail
 * where they touch `bad`. */
static void traffic(int64_t users, int64_t victims, size_t size, const char *bad)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, bad);
    for (int round = 0; round < 4; round++) {
        for (int64_t uid = 0; uid < users; uid++) {
            for (size_t i = 0; i < 32 / size; i++) {
                size_t first = i * 5 % (32 / size) * size + 1;
                bool hit = false;
                for (size_t node = first; node < first + size; node++)
                    hit |= names_has(&names, format("n%zu", node));
                job(uid, format("n[%zu-%zu]", first, first + size - 1), hit && uid < victims);
            }
        }
    }
}

static const char *named(void)
{
    struct suspects suspects = {0};
    auto_findings struct findings findings = {0};
    struct buf text = {0};
    suspects_find(&record, &sim.cluster, sim.now, &suspects);
    suspects_describe(&suspects, &sim.cluster, &findings);
    suspects_free(&suspects);
    buf_puts(&text, "");
    array_each (finding, &findings) {
        assert_false(finding_is_fault(finding));
        buf_separate(&text, "; ");
        buf_printf(&text, "%s %s", finding->code, finding->nodes);
    }
    return kept(buf_take(&text));
}

TEST(test_no_jobs_name_nobody)
{
    start();
    assert_string_equal(named(), "");
}

TEST(test_a_node_that_fails_everyones_jobs_is_named_without_those_that_shared_them)
{
    start();
    traffic(3, 3, 1, "n7");
    traffic(3, 3, 8, "n7");
    assert_string_equal(named(), "node.suspect n7");
}

TEST(test_a_bad_module_is_one_finding)
{
    start();
    traffic(3, 3, 1, "n[5-8]");
    assert_string_equal(named(), "module.suspect n[5-8]");
}

TEST(test_nodes_that_are_always_allocated_together_are_one_finding)
{
    start();
    traffic(3, 3, 2, "n7");
    assert_string_equal(named(), "node.suspect n[7-8]");
    start();
    traffic(3, 3, 4, "n7");
    assert_string_equal(named(), "module.suspect n[5-8]");
}

TEST(test_one_users_failures_convict_nothing_and_two_users_do)
{
    start();
    for (int i = 0; i < 10; i++)
        traffic(1, 1, 1, "n7");
    assert_string_equal(named(), "");
    job(1, "n7", true);
    assert_string_equal(named(), "");
    traffic(2, 2, 1, "n7");
    assert_string_equal(named(), "node.suspect n7");
}

TEST(test_users_who_fail_anywhere_do_not_taint_their_usual_node)
{
    start();
    for (int i = 0; i < 90; i++)
        job(10 + i % 3, i % 10 ? "n7" : "n20", true);
    traffic(3, 0, 1, "");
    assert_string_equal(named(), "");
}

TEST(test_large_jobs_that_fail_for_their_size_name_nobody)
{
    start();
    for (int i = 0; i < 90; i++)
        job(i % 3, "n[1-16]", i % 10);
    traffic(3, 0, 1, "");
    assert_string_equal(named(), "");
}

TEST(test_an_outage_that_fails_every_job_names_nobody)
{
    start();
    for (int i = 0; i < 400; i++)
        job(i % 7, format("n%d", 1 + i % 32), true)->started = sim.now - i * SECOND;
    traffic(7, 0, 1, "");
    assert_string_equal(named(), "");
}

TEST(test_an_array_counts_as_one_job)
{
    start();
    traffic(2, 2, 1, "n7");
    assert_string_equal(named(), "node.suspect n7");
    array_each (outcome, &record)
        outcome->array = 1 + outcome->uid;
    assert_string_equal(named(), "");
}

TEST(test_old_evidence_fades)
{
    start();
    traffic(3, 3, 1, "n7");
    sim.now += DAY;
    assert_string_equal(named(), "node.suspect n7");
    sim.now += EVIDENCE_FRESH + 3 * EVIDENCE_HALF_LIFE;
    assert_string_equal(named(), "");
}

TEST(test_a_repair_clears_a_node_and_passes_no_blame_to_its_neighbours)
{
    start();
    traffic(3, 3, 2, "n7");
    sim_command(VERB_RESUME, "n20");
    sim_scontrol_drain("n7", "new DIMM");
    sim_round();
    assert_string_equal(named(), "node.suspect n[7-8]");
    sim_scontrol_resume("n7");
    sim_round();
    assert_string_equal(named(), "");
}

/* Where n7 would be hunted if these nodes were idle. */
static const char *field_for(const char *idle_nodes)
{
    bool idle[SIM_MAX_NODES] = {0};
    struct indexes field = {0};
    array_each (index, sim_select(idle_nodes))
        idle[*index] = true;
    const char *nodes = probing_choose(&sim.cluster, &config, sim_select("n7"), idle, &field)
                            ? kept(cluster_hostlist(&sim.cluster, &field))
                            : "";
    free(field.at);
    return nodes;
}

TEST(test_a_suspect_is_probed_only_when_it_and_sound_nodes_of_its_partition_are_idle)
{
    start();
    sim_partition("other", "n[17-32]");
    sim_partition("its", "n[1-16]");
    sim_scontrol_drain("n1", "fans");
    sim_round();
    assert_string_equal(field_for(ALL), "n[2-4,7]");
    assert_string_equal(field_for("n[1-6,8-32]"), "");
    assert_string_equal(field_for("n[6-8,17-32]"), "");
}

TEST(test_no_suspect_is_probed_in_a_dry_run_or_at_the_drain_limit)
{
    start();
    sim_partition("all", ALL);
    config.drain = DRAIN_DRY_RUN;
    assert_string_equal(field_for(ALL), "");
    config.drain = DRAIN_ON;
    sim_command(VERB_DRAIN, "n[21-25]");
    assert_string_equal(field_for(ALL), "n[1-3,7]");
    sim_command(VERB_DRAIN, "n26");
    assert_string_equal(field_for(ALL), "");
}

TEST(test_simulated_months_reach_95_percent_precision_and_90_percent_recall)
{
    struct score score = {0};
    for (uint64_t seed = 1; seed <= 14; seed++)
        month_score(seed, false, &score);
    assert_in_range(100 * score.right, 95 * score.named, 100 * score.named);
    assert_in_range(100 * score.right, 90 * score.bad, 100 * score.bad);
}

TEST(test_healthy_months_name_nobody)
{
    struct score score = {0};
    for (uint64_t seed = 1; seed <= 4; seed++)
        month_score(seed, true, &score);
    assert_true(score.failed > score.jobs / 10);
    assert_int_equal(score.named, 0);
}
