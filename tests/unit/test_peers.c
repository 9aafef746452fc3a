#include "health/check.h"
#include "hub/cluster/peers.h"
#include "support.h"

#define MOST 10000

static struct peer peers[MOST];
static size_t count;

/* Adds nodes n1, n2... that have these traits. */
static void add(size_t more, uint64_t build, const char *traits)
{
    static json_object *events[32];
    static char names[MOST][8];
    static size_t made;
    const char *text = format("{%s}", traits);
    json_object **event = &events[made++ % COUNT(events)];
    json_drop(event);
    *event = json_parse(text, strlen(text));
    for (; more--; count++) {
        snprintf(names[count], sizeof names[count], "n%zu", count + 1);
        peer_read(&peers[count], names[count], build,
                  &(struct health_report){.cpu_model = "EPYC", .traits = *event});
    }
}

/* A line for each finding. It forgets the nodes. */
static const char *compared(void)
{
    static const struct peer *all[MOST];
    auto_findings struct findings findings = {0};
    struct buf text = {0};
    peers_compare(peers, count);
    for (size_t i = 0; i < count; i++)
        all[i] = &peers[i];
    peers_describe(all, count, &findings);
    count = 0;
    buf_puts(&text, "");
    array_each (finding, &findings)
        buf_printf(&text, "%s: %s\n", severity_names[finding->severity], finding->summary);
    return text_or(kept(buf_take(&text)), "");
}

TEST(test_a_node_with_less_than_its_peers_is_odd_and_one_with_more_is_not)
{
    add(6, 1, "\"gpus\": 4, \"port_mbps\": 200000");
    add(1, 1, "\"gpus\": 3, \"port_mbps\": 400000");
    add(1, 1, "\"gpus\": 8, \"port_mbps\": 50000");
    assert_string_equal(
        compared(), "warn: the number of GPUs is 4 on most nodes of the same kind, but 3 on n7\n"
                    "warn: the mean rate of the fabric ports is 200 Gb/s on most nodes of the same "
                    "kind, but 50 Gb/s on n8\n");
}

TEST(test_gpus_are_compared_only_with_those_of_the_same_model)
{
    static const char traits[] =
        "\"gpu_model\": \"%s\", \"gpu_power_limit_watts\": %d, "
        "\"gpu_link_width\": %d, \"gpu_driver\": \"%s\", \"gpu_vbios\": \"%s\"";
    add(6, 1, format(traits, "H100", 700, 16, "570.1", "96.1"));
    add(1, 1, format(traits, "L4", 72, 8, "535.2", "95.0"));
    add(1, 1, format(traits, "H100", 500, 8, "550.3", "96.0"));
    assert_string_equal(
        compared(),
        "warn: the lowest GPU power limit is 700 W on most nodes of the same kind, but 500 W on "
        "n8\n"
        "warn: the narrowest GPU PCIe link is x16 on most nodes of the same kind, but x8 on n8\n"
        "warn: the GPU driver is 570.1 on most nodes of the same kind, but 550.3 on n8\n"
        "warn: the GPU VBIOS is 96.1 on most nodes of the same kind, but 96.0 on n8\n");
}

TEST(test_one_dimm_is_missed_and_a_firmwares_reservation_is_not)
{
    add(6, 1, format("\"memory_bytes\": %lld", (long long)(512 * GB)));
    add(1, 1, format("\"memory_bytes\": %lld", (long long)(510 * GB)));
    add(1, 1, format("\"memory_bytes\": %lld", (long long)(496 * GB)));
    assert_contains(compared(), "but 496.0 GB on n8\n");
}

TEST(test_a_mixed_cluster_gives_no_finding)
{
    add(20, 1, "\"cpus\": 128, \"kernel\": \"6.1\"");
    add(1, 2, "\"cpus\": 16, \"kernel\": \"5.14\"");
    add(1, 1, "\"cpus\": 64, \"kernel\": \"5.14\", \"product\": \"other\"");
    add(10, 1, "\"cpus\": 64, \"kernel\": \"6.1\"");
    add(1, 1, "");
    add(1, 3, "\"cpus\": 8");
    add(1, 3, "\"cpus\": 4");
    assert_string_equal(compared(), "");
}

TEST(test_a_rolling_upgrade_of_ten_thousand_nodes_is_one_finding)
{
    add(6000, 1, "\"kernel\": \"6.1\"");
    add(4000, 1, "\"kernel\": \"6.6\"");
    assert_string_equal(compared(), "info: the kernel is 6.1 on most nodes of the same kind, but "
                                    "6.6 on n[6001-10000]\n");
    add(300, 1, "\"kernel\": \"6.1\"");
    add(9700, 1, "\"kernel\": \"6.6\"");
    assert_string_equal(compared(), "warn: the kernel is 6.6 on most nodes of the same kind, but "
                                    "6.1 on n[1-300]\n");
}

TEST(test_a_clock_is_off_against_the_other_nodes_and_not_against_the_hub)
{
    add(4, 1, "");
    for (size_t i = 0; i < count; i++)
        peers[i].clock_offset = i == 1 ? 20 * SECOND : MINUTE;
    assert_string_equal(compared(), "warn: the clock is 40 s behind on n2\n");
}

static const char *traits_of(const char *tree)
{
    const char *root = data_path(format("nodes/%s", tree));
    struct check_pass pass = {.config = &config};
    assert_int_equal(check_pass_open(&pass, root, root), 0);
    auto_json json_object *traits = inventory_read(&pass);
    check_pass_close(&pass);
    return format("%s", json_write(traits));
}

TEST_UNLESS(data_missing, test_traits_are_read_from_captured_machines)
{
    assert_contains(traits_of("gpu-8x-ndr"),
                    "\"ports\":8,\"port_mbps\":400000,\"adapter_firmware\"");
    assert_contains(traits_of("power9-2s-gpu-numa"), "\"memory_bytes\":270113177600,");
    assert_contains(traits_of("intel-2s8c2t"), "\"microcode\":\"0x");
    assert_contains(traits_of("mlx4-edac-3numa"), "\"ethernet_mbps\":1000,");
}
