#include "fake_node.h"

#define AT_FAULT "fail fabric.link/node"

static void port(const char *device, const char *layer, const char *state)
{
    scratch_write(format("sys/class/infiniband/%s/ports/1/link_layer", device), layer);
    scratch_write(format("sys/class/infiniband/%s/ports/1/state", device), state);
}

static void infiniband(const char *device, const char *state)
{
    port(device, "InfiniBand\n", state);
}

TEST_UNLESS(data_missing, test_captured_fabrics_pass_with_all_their_ports)
{
    static const char *const trees[][2] = {{"nodes/gpu-8x-ndr", "9 of 9 ports active"},
                                           {"nodes/hfi1-mlx4-mlx5", "4 of 4 ports active"},
                                           {"nodes/mlx4-edac-3numa", "3 of 3 ports active"}};
    for (size_t i = 0; i < COUNT(trees); i++) {
        const struct check_result *result = look_under(data_path(trees[i][0]), "fabric");
        assert_verdict(result, "ok");
        assert_string_equal(result->detail, trees[i][1]);
    }
}

TEST(test_a_node_whose_only_port_is_down_fails)
{
    assert_verdict(look("fabric"), "skipped");
    infiniband("mlx5_0", "1: DOWN\n");
    assert_verdict(look("fabric"), AT_FAULT);
}

TEST(test_a_spare_port_is_no_fault)
{
    infiniband("mlx5_0", "1: DOWN\n");
    infiniband("mlx5_1", "4: ACTIVE\n");
    assert_verdict(look("fabric"), "ok");
}

TEST(test_an_unplugged_ethernet_card_is_no_fault_and_a_live_one_no_excuse)
{
    port("irdma0", "Ethernet\n", "1: DOWN\n");
    assert_verdict(look("fabric"), "ok");
    port("irdma0", "Ethernet\n", "4: ACTIVE\n");
    infiniband("mlx5_0", "1: DOWN\n");
    assert_verdict(look("fabric"), AT_FAULT);
}

TEST(test_a_port_without_a_subnet_manager_fails)
{
    infiniband("mlx5_0", "4: ACTIVE\n");
    infiniband("mlx5_1", "2: INIT\n");
    assert_verdict(look("fabric"), AT_FAULT);
    assert_string_equal(look("fabric")->findings.at[0].summary, "port mlx5_1:1 is stuck in INIT");
}

TEST(test_a_port_that_was_active_is_missed_when_down_or_gone)
{
    CLEANUP(check_memory_free) struct check_memory memory = {0};
    infiniband("mlx5_1", "4: ACTIVE\n");
    infiniband("mlx5_10", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &memory, 0), "ok");
    infiniband("mlx5_1", "1: DOWN\n");
    assert_verdict(look_again("fabric", &memory, 0), AT_FAULT);
    scratch_remove("sys/class/infiniband/mlx5_1");
    assert_contains(look_again("fabric", &memory, 0)->findings.at[0].summary, "vanished");
    infiniband("mlx5_1", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &memory, 0), "ok");
}

TEST(test_unloading_the_drivers_does_not_make_a_node_healthy)
{
    CLEANUP(check_memory_free) struct check_memory memory = {0};
    assert_verdict(look_again("fabric", &memory, 0), "skipped");
    infiniband("mlx5_0", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &memory, 0), "ok");
    scratch_remove("sys/class/infiniband");
    assert_verdict(look_again("fabric", &memory, 0), AT_FAULT);
}

TEST(test_a_state_that_is_malformed_or_missing_is_unknown)
{
    static const char *const states[] = {"", "ACTIVE\n", "0: NOP\n", "9: NEW\n", "-1: DOWN\n", "1"};
    for (size_t i = 0; i < COUNT(states); i++) {
        infiniband("mlx5_0", states[i]);
        assert_verdict(look("fabric"), UNKNOWN);
    }
    scratch_remove("sys/class/infiniband/mlx5_0/ports/1/state");
    assert_verdict(look("fabric"), UNKNOWN);
}
