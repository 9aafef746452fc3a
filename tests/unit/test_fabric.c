#include <stdio.h>
#include <sys/syscall.h>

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

TEST(test_an_unplugged_ethernet_card_is_no_fault_and_a_live_one_hides_no_fault)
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
    CLEANUP(check_state_free) struct check_state history = {0};
    infiniband("mlx5_1", "4: ACTIVE\n");
    infiniband("mlx5_10", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    infiniband("mlx5_1", "1: DOWN\n");
    assert_verdict(look_again("fabric", &history, 0), AT_FAULT);
    scratch_remove("sys/class/infiniband/mlx5_1");
    assert_contains(look_again("fabric", &history, 0)->findings.at[0].summary, "vanished");
    infiniband("mlx5_1", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
}

TEST(test_unloading_the_drivers_does_not_make_a_node_healthy)
{
    CLEANUP(check_state_free) struct check_state history = {0};
    assert_verdict(look_again("fabric", &history, 0), "skipped");
    infiniband("mlx5_0", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    scratch_remove("sys/class/infiniband");
    assert_verdict(look_again("fabric", &history, 0), AT_FAULT);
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

#define auto_state CLEANUP(check_state_free) struct check_state
#define PORT "sys/class/infiniband/mlx5_0/ports/1/"

TEST(test_a_port_that_slows_fails_and_one_that_was_always_slow_does_not)
{
    auto_state history = {0};
    infiniband("mlx5_0", "4: ACTIVE\n");
    scratch_write(PORT "rate", "100 Gb/sec (2X HDR)\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    scratch_write(PORT "rate", "200 Gb/sec (4X HDR)\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    scratch_write(PORT "rate", "100 Gb/sec (2X HDR)\n");
    assert_verdict(look_again("fabric", &history, 0), AT_FAULT);
    scratch_write(PORT "rate", "");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    scratch_write(PORT "rate", "2.5 Gb/sec (1X SDR)\n");
    assert_verdict(look("fabric"), "warn fabric.link/node");
}

static const struct check_result *count(struct check_state *history, const char *name,
                                        const char *value, int64_t now)
{
    infiniband("mlx5_0", "4: ACTIVE\n");
    scratch_write(format(PORT "counters/%s", name), value);
    return look_again("counters", history, now);
}

TEST(test_errors_warn_by_growth_whatever_a_counter_held_or_becomes)
{
    auto_state history = {0};
    assert_verdict(count(&history, "symbol_error", "N/A (no PMA)\n", 0), "skipped");
    assert_verdict(count(&history, "symbol_error", "65535\n", MINUTE), "ok");
    assert_verdict(count(&history, "symbol_error", "N/A (no PMA)\n", 2 * MINUTE), "skipped");
    assert_verdict(count(&history, "symbol_error", "65535\n", 3 * MINUTE), "ok");
    assert_verdict(count(&history, "symbol_error", "0\n", 4 * MINUTE), "ok");
    assert_verdict(count(&history, "port_xmit_discards", "9999\n", 5 * MINUTE), "ok");
    assert_verdict(count(&history, "symbol_error", "500\n", 6 * MINUTE), "warn fabric.errors/node");
    assert_verdict(count(&history, "symbol_error", "500\n", 2 * HOUR), "ok");
}

TEST(test_a_link_that_flaps_fails_and_one_switch_reboot_does_not)
{
    auto_state history = {0};
    assert_verdict(count(&history, "link_downed", "40", 0), "ok");
    assert_verdict(count(&history, "link_downed", "42", MINUTE), "ok");
    assert_verdict(count(&history, "link_downed", "43", 20 * MINUTE), "fail fabric.errors/node");
}

TEST(test_a_lost_carrier_fails_only_where_it_carried_a_route)
{
    auto_state history = {0};
    scratch_write("proc/net/route", "Iface\tDestination\neth10\t00000000\n");
    scratch_write("sys/class/net/eth10/carrier", "1\n");
    scratch_write("sys/class/net/eth1/carrier", "1\n");
    scratch_write("sys/class/net/spare/carrier", "0\n");
    assert_verdict(look_again("ethernet", &history, 0), "ok");
    scratch_write("sys/class/net/eth1/carrier", "0\n");
    assert_verdict(look_again("ethernet", &history, 0), "warn fabric.carrier/node");
    scratch_remove("sys/class/net/eth1/carrier");
    scratch_write("sys/class/net/eth10/carrier", "0\n");
    assert_verdict(look("ethernet"), "warn fabric.carrier/node");
    scratch_write("proc/net/route", "Iface\tDestination\n");
    assert_verdict(look_again("ethernet", &history, 0), "fail fabric.carrier/node");
}

TEST(test_an_ethernet_link_that_flaps_warns_and_a_virtual_one_is_ignored)
{
    auto_state history = {0};
    scratch_write("proc/net/route", "Iface\tDestination\neth0\t00000000\ndocker0\t000011AC\n");
    scratch_write("sys/devices/virtual/net/docker0/carrier", "0\n");
    scratch_write("sys/class/net/eth0/carrier", "1\n");
    scratch_write("sys/class/net/eth0/carrier_changes", "20\n");
    assert_int_equal(symlink("../../devices/virtual/net/docker0", scratch("sys/class/net/docker0")),
                     0);
    assert_verdict(look_again("ethernet", &history, 0), "ok");
    scratch_write("sys/class/net/eth0/carrier_changes", "26\n");
    assert_verdict(look_again("ethernet", &history, MINUTE), "warn fabric.carrier/node");
}

/* The verdict after usb0, with this driver and these routes, loses its carrier. */
static const struct check_result *unplug_usb(const char *driver, const char *routes)
{
    auto_state history = {0};
    const char *link = scratch("sys/class/net/usb0/device/driver");
    scratch_mkdir("sys/class/net/usb0/device");
    unlink(link);
    assert_int_equal(symlink(format("../../bus/usb/drivers/%s", driver), link), 0);
    scratch_write("proc/net/route", format("Iface\tDestination\n%s", routes));
    scratch_write("sys/class/net/usb0/carrier", "1\n");
    assert_verdict(look_again("ethernet", &history, 0), "ok");
    scratch_write("sys/class/net/usb0/carrier", "0\n");
    return look_again("ethernet", &history, 0);
}

TEST(test_a_bmcs_usb_link_only_warns_and_a_usb_adapter_in_use_fails)
{
    static const char side[] = "eth0\t00000000\nusb0\t0001FEA9\n";
    static const char warns[] = "warn fabric.carrier/node", fails[] = "fail fabric.carrier/node";
    assert_verdict(unplug_usb("cdc_ether", side), warns);
    assert_verdict(unplug_usb("rndis_host", "usb0\t0003FEA9\n"), warns);
    assert_verdict(unplug_usb("cdc_ncm", "eth0\t00000000\nusb0\t00000000\n"), warns);
    assert_verdict(unplug_usb("cdc_ether", "usb0\t00000000\nib0\t0000000A\n"), fails);
    assert_verdict(unplug_usb("r8152", side), fails);
}

static void virtual_function(const char *device, const char *state)
{
    infiniband(device, state);
    scratch_mkdir(format("sys/class/infiniband/%s/device/physfn", device));
}

TEST(test_a_virtual_function_may_go_but_its_adapter_may_not)
{
    auto_state history = {0};
    infiniband("mlx5_0", "4: ACTIVE\n");
    virtual_function("mlx5_2", "4: ACTIVE\n");
    virtual_function("mlx5_3", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    scratch_remove("sys/class/infiniband/mlx5_2");
    assert_verdict(look_again("fabric", &history, 0), "ok");

    /* A removal deletes the physfn link first. */
    scratch_remove("sys/class/infiniband/mlx5_3/device/physfn");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    scratch_remove("sys/class/infiniband/mlx5_3");
    assert_verdict(look_again("fabric", &history, 0), "ok");

    virtual_function("mlx5_2", "1: DOWN\n");
    assert_verdict(look_again("fabric", &history, HOUR), "ok");
    virtual_function("mlx5_2", "4: ACTIVE\n");
    scratch_remove("sys/class/infiniband/mlx5_0");
    assert_verdict(look_again("fabric", &history, HOUR), AT_FAULT);
}

TEST(test_a_virtual_function_counts_only_while_the_node_has_no_physical_port)
{
    auto_state history = {0};
    virtual_function("mlx5_2", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
    virtual_function("mlx5_2", "1: DOWN\n");
    assert_verdict(look_again("fabric", &history, 0), AT_FAULT);
    infiniband("mlx5_0", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &history, 0), "ok");
}

TEST(test_held_contexts_fail_only_when_no_user_can_be_holding_them)
{
    fake_process((struct fake_process){.pid = 1});
    scratch_write("sys/class/infiniband/hfi1_0/nctxts", "40\n");
    scratch_write("sys/class/infiniband/hfi1_0/nfreectxts", "39\n");
    assert_verdict(look("contexts"), "ok");
    scratch_write("sys/class/infiniband/hfi1_0/nfreectxts", "0\n");
    assert_verdict(look("contexts"), "fail fabric.contexts/node");
    fake_process((struct fake_process){.pid = 9, .uid = USER_ID});
    assert_verdict(look("contexts"), "warn fabric.contexts/unknown");
    fake_step(7);
    assert_verdict(look("contexts"), "busy");
}

TEST(test_slurmds_memlock_limit_matters_only_with_a_fabric)
{
    fake_process((struct fake_process){.pid = 9, .name = "slurmd"});
    scratch_write("proc/9/limits", "Max locked memory   65536   65536   bytes\n");
    assert_verdict(look("memlock"), "skipped");
    infiniband("mlx5_0", "4: ACTIVE\n");
    assert_verdict(look("memlock"), "warn fabric.memlock/node");
    scratch_write("proc/9/limits", "Max locked memory   65536   unlimited   bytes\n");
    assert_verdict(look("memlock"), "ok");
}

TEST(test_a_restart_forgets_neither_a_flapping_link_nor_a_slowed_one)
{
    auto_state before = {0};
    auto_state after = {0};
    auto_json json_object *saved = json_object_new_object();
    count(&before, "link_downed", "0", HOUR);
    count(&before, "link_downed", "5", HOUR + MINUTE);
    scratch_write(PORT "rate", "200 Gb/sec (4X HDR)\n");
    look_again("fabric", &before, 0);
    check_state_save(&before, saved);
    check_state_restore(&after, checks, saved, true);
    assert_verdict(count(&after, "link_downed", "5", HOUR + 20 * MINUTE),
                   "fail fabric.errors/node");
    scratch_write(PORT "rate", "100 Gb/sec (2X HDR)\n");
    assert_verdict(look_again("fabric", &after, 0), AT_FAULT);
}

TEST(test_an_ethernet_port_without_an_address_is_no_fault)
{
    infiniband("mlx5_0", "4: ACTIVE\n");
    port("cxgb4_0", "Ethernet\n", "2: INIT\n");
    assert_verdict(look("fabric"), "ok");
}

TEST(test_a_training_link_is_unknown_and_loses_its_grace_once_it_has_been_up)
{
    auto_state history = {0};
    assert_verdict(look_again("fabric", &history, 0), "skipped");
    infiniband("mlx5_0", "1: DOWN\n");
    assert_verdict(look_again("fabric", &history, HOUR), UNKNOWN);
    infiniband("mlx5_0", "2: INIT\n");
    assert_true(look_again("fabric", &history, HOUR + MINUTE)->training);
    infiniband("mlx5_0", "4: ACTIVE\n");
    assert_verdict(look_again("fabric", &history, HOUR + MINUTE), "ok");
    infiniband("mlx5_0", "2: INIT\n");
    assert_verdict(look_again("fabric", &history, HOUR + MINUTE), AT_FAULT);

    assert_int_equal(rename(scratch("sys/class/infiniband/mlx5_0"), scratch("unloaded")), 0);
    infiniband("mlx5_0", "1: DOWN\n");
    assert_verdict(look_again("fabric", &history, 2 * HOUR), UNKNOWN);
    assert_verdict(look_again("fabric", &history, 2 * HOUR + 3 * MINUTE), AT_FAULT);
}

TEST(test_a_link_that_never_comes_up_fails_despite_a_restart_of_the_daemon)
{
    auto_state before = {0};
    auto_state after = {0};
    auto_json json_object *saved = json_object_new_object();
    configure("link mlx5_0 { }");
    infiniband("mlx5_0", "2: INIT\n");
    assert_verdict(look_again("fabric", &before, MINUTE), UNKNOWN);
    assert_verdict(look_again("links", &before, MINUTE), UNKNOWN);
    check_state_save(&before, saved);
    check_state_restore(&after, checks, saved, true);
    assert_verdict(look_again("fabric", &after, 4 * MINUTE), AT_FAULT);
    assert_verdict(look_again("links", &after, 4 * MINUTE), "fail hardware.link/node");
}

TEST(test_a_one_shot_run_takes_the_grace_from_the_uptime)
{
    infiniband("mlx5_0", "2: INIT\n");
    scratch_write("proc/uptime", "41.50 80.00\n");
    assert_verdict(look("fabric"), UNKNOWN);
    scratch_write("proc/uptime", "181.00 80.00\n");
    assert_verdict(look("fabric"), AT_FAULT);
}

/* Replaces read(2) in this program, so that a file which holds "hang" blocks as dead firmware does.
 */
ssize_t read_or_hang(int fd, void *bytes, size_t size) __asm__("read");
ssize_t read_or_hang(int fd, void *bytes, size_t size)
{
    ssize_t length = syscall(SYS_read, fd, bytes, size);
    while (length == 4 && memcmp(bytes, "hang", 4) == 0)
        pause();
    return length;
}

TEST(test_hung_firmware_blocks_no_check_and_makes_the_fabric_unknown)
{
    auto_state history = {0};
    configure("link mlx5_0 { }");
    infiniband("mlx5_0", "4: ACTIVE\n");
    scratch_write(PORT "counters/link_downed", "hang");
    assert_verdict(look_again("counters", &history, 0), "skipped");
    infiniband("mlx5_0", "hang");
    assert_verdict(look_again("fabric", &history, SECOND), "ok");
    assert_verdict(look_again("fabric", &history, MINUTE), UNKNOWN);
    assert_contains(look_again("fabric", &history, MINUTE)->detail, "state does not answer");
    assert_verdict(look_again("links", &history, MINUTE), UNKNOWN);
}
