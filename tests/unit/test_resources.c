#include "fake_node.h"
#include "node/steps/resources.h"

static const struct node_resources plenty = {.memory_total = 256 * GB,
                                             .memory_available = 245 * GB,
                                             .overcommit = 0,
                                             .pool = 512 * MB,
                                             .largest_block = 512 * MB,
                                             .shm_size = GB,
                                             .ports_active = 1,
                                             .contexts_free = -1};
static const struct step_needs mpi = {
    .memory = 200 * GB, .ranks = 16, .nodes = 2, .memlock = -1, .uses_fabric = true};

/* The subject of the one finding, or its code, or "". */
static const char *lack(struct node_resources supply, struct step_needs demand)
{
    auto_findings struct findings found = {0};
    resources_judge(&supply, &demand, &config, &found);
    assert_in_range(found.count, 0, 1);
    return found.count ? format("%s", text_or(found.at[0].subject, found.at[0].code)) : "";
}

TEST(test_a_grant_of_the_whole_node_allows_for_the_system)
{
    struct node_resources supply = plenty;
    struct step_needs demand = mpi;
    demand.memory = 256 * GB;
    assert_string_equal(lack(supply, demand), "");
    supply.memory_available = 200 * GB;
    assert_string_equal(lack(supply, demand), "launch.memory");
    demand.job_was_here = true;
    assert_string_equal(lack(supply, demand), "");
}

TEST(test_buffers_that_another_step_holds_are_no_fault)
{
    struct node_resources supply = plenty;
    struct step_needs demand = mpi;
    supply.largest_block = 96 * MB;
    assert_string_equal(lack(supply, demand), "bigphys");
    demand.others_are_here = true;
    assert_string_equal(lack(supply, demand), "");
}

TEST(test_a_low_memlock_limit_matters_only_with_a_port_and_a_program_that_uses_it)
{
    struct node_resources supply = plenty;
    struct step_needs demand = mpi;
    demand.memlock = 64 * KB;
    assert_string_equal(lack(supply, demand), "memlock");
    supply.ports_active = -1;
    assert_string_equal(lack(supply, demand), "");
    demand.uses_fabric = false;
    assert_string_equal(lack(plenty, demand), "");
}

TEST(test_an_uncorrected_memory_error_fails_the_node_and_corrected_ones_do_not)
{
    assert_verdict(look("ecc"), "skipped");
    scratch_write("sys/devices/system/edac/mc/mc0/ce_count", "12\n");
    scratch_write("sys/devices/system/edac/mc/mc0/ue_count", "0\n");
    assert_verdict(look("ecc"), "ok");
    scratch_write("sys/devices/system/edac/mc/mc1/ue_count", "1\n");
    assert_verdict(look("ecc"), "fail memory.ecc/node");
    scratch_write("sys/devices/system/edac/mc/mc1/ue_count", "N/A\n");
    assert_verdict(look("ecc"), UNKNOWN);
}
