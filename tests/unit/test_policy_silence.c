/* Whose silence is it: some nodes', a module's or the hub's own? */
#include "hub/policy/levels.h"
#include "hub/policy/silence.h"
#include "simulation.h"

static const char *after_losing(const char *nodes)
{
    auto_findings struct findings findings = {0};
    struct buf text = {0};
    sim_each (node, nodes) {
        node->silent = true;
        node->current = false;
        node->silent_since = sim.now;
    }
    sim_run(HOUR);
    assert_drained("");
    silence_assess(&sim.cluster, &config, &findings);
    buf_puts(&text, "");
    array_each (finding, &findings)
        buf_printf(&text, "%s %s %s;", finding->code, text_or(finding->subject, "-"),
                   finding->nodes);
    return kept(buf_take(&text));
}

TEST(test_a_modules_nodes_that_fall_silent_together_are_one_finding)
{
    sim_start(16, 4);
    assert_string_equal(after_losing("n[5-7,12]"), "node.silent m2 n[5-7];");
    assert_true(sim_node("n5")->silence_explained);
    assert_false(sim_node("n12")->silence_explained);
}

TEST(test_nodes_that_fall_silent_apart_or_all_over_blame_no_module)
{
    sim_start(16, 4);
    after_losing("n5");
    assert_string_equal(after_losing("n6"), "");
    sim_start(16, 4);
    assert_string_equal(after_losing("n[1-2,5-6,9-10,13]"), "");
}

TEST(test_a_module_that_is_powered_down_is_not_silent)
{
    sim_start(16, 4);
    sim_each (node, "n[5-8]")
        node->absent = true;
    assert_string_equal(after_losing("n[5-8]"), "");
}

TEST(test_a_silent_chassis_is_one_finding_and_a_silent_board_is_not_its_chassis)
{
    sim_start(64, 4);
    levels_enclose(&sim.cluster, "c1", "n[1-16]");
    assert_string_equal(after_losing("n[1-16]"), "node.silent c1 n[1-16];");
    sim_start(64, 4);
    levels_enclose(&sim.cluster, "c1", "n[1-16]");
    assert_string_equal(after_losing("n[1-4]"), "node.silent m1 n[1-4];");
}

TEST(test_a_hub_that_has_lost_everyone_blames_itself)
{
    sim_start(16, 4);
    assert_string_equal(after_losing("n[1-15]"), "");
    assert_string_equal(after_losing("n16"), "hub.cut-off - n[1-16];");
}

TEST(test_the_hub_is_not_to_blame_where_slurm_has_lost_the_nodes_too)
{
    sim_start(16, 4);
    sim_each (node, ALL)
        node->down = true;
    assert_string_equal(after_losing(ALL), "");
}

TEST(test_a_hubs_freeze_excuses_silence_and_its_backlog_does_so_for_ten_minutes)
{
    struct listening listening = {HOUR, HOUR};
    int64_t now = HOUR;
    assert_false(silence_is_excused(&listening, SECOND, now += SECOND));
    assert_true(silence_is_excused(&listening, 0, now += MINUTE));
    for (int seconds = 1; seconds < 700; seconds++)
        assert_int_equal(silence_is_excused(&listening, 2 * SECOND, now += SECOND), seconds < 600);
    assert_false(silence_is_excused(&listening, 0, now += SECOND));
    assert_true(silence_is_excused(&listening, 2 * SECOND, now + SECOND));
}
