#include "simulation.h"

static void mount_on(const char *nodes, const char *mount)
{
    sim_each (node, nodes)
        names_add(&node->mounts, mount);
}

static void stall(const char *nodes, const char *mount)
{
    sim_report(nodes, "fs.stale", SEVERITY_FAIL, BLAME_NODE, mount);
    sim_each (node, nodes)
        array_each (finding, &node->findings)
            finding_set_text(finding, SHARED_MOUNT, finding->subject);
}

TEST(test_a_mount_that_stalls_on_half_the_nodes_is_one_finding_and_drains_none)
{
    sim_start(16, 4);
    mount_on(ALL, "/home");
    stall("n[1-8]", "/home");
    sim_run(HOUR);
    assert_drained("");
    assert_int_equal(sim.plan.blames.findings.count, 1);
    assert_int_equal(sim.plan.blames.findings.at[0].blame, BLAME_SITE);
    assert_string_equal(sim.plan.blames.findings.at[0].nodes, "n[1-8]");
}

TEST(test_one_client_is_drained_after_minutes_in_which_the_others_are_healthy)
{
    sim_start(16, 4);
    mount_on(ALL, "/home");
    stall("n3", "/home");
    sim_run(2 * MINUTE);
    assert_drained("");
    sim_run(2 * MINUTE);
    assert_drained("n3");
}

TEST(test_nodes_without_the_mount_do_not_vouch_for_its_server)
{
    sim_start(16, 4);
    mount_on("n[1-2]", "/gpu");
    stall("n[1-2]", "/gpu");
    stall("n9", "/own");
    sim_run(HOUR);
    assert_drained("");
}

TEST(test_the_last_client_to_recover_gets_the_whole_grace)
{
    sim_start(16, 4);
    mount_on(ALL, "/home");
    stall(ALL, "/home");
    sim_run(HOUR);
    sim_fix("n[2-16]", "fs.stale");
    sim_run(MINUTE);
    assert_drained("");
    sim_run(3 * MINUTE);
    assert_drained("n1");
}

TEST(test_one_servers_outage_does_not_cover_a_local_disk)
{
    sim_start(16, 4);
    mount_on(ALL, "/home");
    stall("n[1-12]", "/home");
    sim_report("n16", "fs.stale", SEVERITY_FAIL, BLAME_NODE, "/local");
    sim_settle();
    assert_drained("n16");
}
