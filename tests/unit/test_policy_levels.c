/* Boards within chassis within switches: blame goes to the smallest that explains the faults. */
#include "hub/policy/levels.h"
#include "simulation.h"

/* 128 nodes on boards of 4, in chassis of 16, under switches of 32. */
static void start(void)
{
    sim_start(128, 4);
    for (int i = 0; i < 8; i++)
        assert_int_equal(levels_enclose(&sim.cluster, format("c%d", i + 1),
                                        format("n[%d-%d]", 16 * i + 1, 16 * i + 16)),
                         0);
    for (int i = 0; i < 4; i++)
        assert_int_equal(levels_enclose(&sim.cluster, format("s%d", i + 1),
                                        format("n[%d-%d]", 32 * i + 1, 32 * i + 32)),
                         0);
}

static const char *blamed(const char *failing)
{
    struct buf text = {0};
    sim_fail(failing, LINK);
    sim_settle();
    buf_puts(&text, "");
    array_each (finding, &sim.plan.blames.findings) {
        buf_separate(&text, " ");
        buf_puts(&text, finding->subject);
    }
    return kept(buf_take(&text));
}

TEST(test_a_whole_board_and_a_stray_node_do_not_blame_their_chassis)
{
    start();
    config.drain_rate = WHOLE_SHARE;
    assert_string_equal(blamed("n[1-4,9]"), "m1");
    assert_drained("n[1-4,9]");
}

TEST(test_faults_across_its_boards_blame_a_chassis_which_drains_and_returns_whole)
{
    start();
    assert_string_equal(blamed("n[1,5,9,13]"), "c1");
    sim_run(DAY);
    assert_drained("n[1-16]");
    assert_contains(sim_reason("n2"), "module c1");
    sim_fix(ALL, LINK);
    sim_run(HOUR);
    assert_drained("");
}

TEST(test_a_chassis_is_one_finding_and_does_not_blame_its_switch)
{
    start();
    assert_string_equal(blamed("n[1-16]"), "c1");
    assert_drained("n[1-16]");
}

TEST(test_faults_across_its_chassis_blame_a_switch)
{
    start();
    assert_string_equal(blamed("n[33-64]"), "s2");
    assert_drained("n[33-64]");
}

TEST(test_boards_that_fail_on_different_days_are_blamed_each_alone)
{
    start();
    blamed("n[1-4]");
    sim_run(DAY);
    assert_string_equal(blamed("n[5-8]"), "m1 m2");
    assert_drained("n[1-8]");
}

TEST(test_sound_chassis_do_not_raise_the_limits)
{
    start();
    sim_fail("n[1,20,40,60,80,100]", MEMORY);
    sim_settle();
    assert_drained("n[1,20,40,60]");
}

TEST(test_a_group_that_splits_a_module_or_takes_its_name_is_left_out)
{
    sim_start(16, 4);
    assert_int_equal(levels_enclose(&sim.cluster, "c1", "n[1-6]"), -EINVAL);
    assert_int_equal(levels_enclose(&sim.cluster, "c1", "n[2-8]"), -EINVAL);
    assert_int_equal(levels_enclose(&sim.cluster, "m1", "n[1-8]"), -EEXIST);
    assert_int_equal(levels_enclose(&sim.cluster, "c1", "gone[1-8]"), 0);
    assert_int_equal(sim.cluster.modules.count, 4);
    assert_int_equal(levels_enclose(&sim.cluster, "c1", "n[1-8],n3,gone1"), 0);
    assert_int_equal(groups_find(&sim.cluster.modules, "c1")->members.count, 8);
}

TEST(test_slurms_leaf_switches_are_modules_and_its_spine_is_not)
{
    auto_names struct names left_out = {0};
    sim_start(16, 0);
    levels_from_topology(&sim.cluster,
                         "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1-4]\n"
                         "SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n[5-8]\n"
                         "SwitchName=odd Level=0 LinkSpeed=1 Nodes=n[8-9]\n"
                         "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-8] Switches=s[1-2]\n",
                         &left_out);
    assert_int_equal(sim.cluster.modules.count, 2);
    assert_true(left_out.count == 1 && names_has(&left_out, "odd"));
    assert_string_equal(blamed("n[5-6]"), "s2");
}

TEST(test_a_level_in_the_config_needs_a_plain_list_of_nodes)
{
    const char *wrong[] = {"chassis c1 { }", "switch s1 { nodes = n* }"};
    configure("chassis c1 { nodes = n[1-8] }\nswitch s1 { nodes = n[1-16] }\n");
    assert_int_equal(config.blocks.count, 2);
    for (size_t i = 0; i < COUNT(wrong); i++) {
        auto_buf struct buf error = {0};
        struct config refused;
        assert_int_equal(config_parse(&refused, "f", wrong[i], strlen(wrong[i]), &error), -EINVAL);
        assert_contains(buf_text(&error), "nodes");
    }
}
