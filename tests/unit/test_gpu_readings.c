/* How the GPUs' readings are packed, and what their inventory has. */
#include "gpu/facts.h"
#include "health/inventory.h"
#include "proto/gpu_readings.h"
#include "support.h"

static struct node_readings readings, unpacked;

static void add(const char *name, int64_t value)
{
    *array_push(&readings) = (struct node_reading){xstrdup(name), value};
}

static void pack_and_unpack(void)
{
    gpu_readings_pack(&readings);
    gpu_readings_unpack(readings.gpu_table, &unpacked);
}

static void forget(void)
{
    codec_free(&node_readings_schema, &readings);
    codec_free(&node_readings_schema, &unpacked);
}

TEST(test_the_number_of_readings_does_not_grow_with_the_gpus)
{
    add("memory_available_bytes", 5);
    for (int i = 0; i < 16; i++) {
        if (i == 7) /* it is lost */
            continue;
        add(format("gpu%d/gpu_temperature_celsius", i), 40 + i);
        add(format("gpu%d/gpu_power_watts", i), 100);
    }
    pack_and_unpack();
    assert_int_equal(readings.count, 4);
    assert_int_equal(node_readings_get(&readings, "gpu_count", -1), 15);
    assert_int_equal(node_readings_get(&readings, "gpu_max_temperature_celsius", -1), 55);
    assert_int_equal(node_readings_get(&readings, "gpu_power_watts", -1), 1500);
    assert_int_equal(unpacked.count, 30);
    assert_int_equal(node_readings_get(&unpacked, "gpu8/gpu_temperature_celsius", -1), 48);
    assert_int_equal(node_readings_get(&unpacked, "gpu7/gpu_temperature_celsius", -1), -1);
    forget();
}

TEST(test_a_node_without_gpus_sends_nothing_more)
{
    add("memory_available_bytes", 5);
    pack_and_unpack();
    assert_int_equal(readings.count, 1);
    assert_null(readings.gpu_table);
    assert_int_equal(unpacked.count, 0);
    forget();
}

TEST(test_a_damaged_table_gives_only_readings_of_gpus)
{
    for (int i = 0; i < 2000; i++) {
        gpu_readings_unpack(random_damage("a 1 - 3;gpu_clock_mhz 1980 345;"), &unpacked);
        array_each (reading, &unpacked)
            assert_non_null(text_after(reading->name, "gpu"));
        forget();
    }
}

TEST(test_the_inventory_has_each_version_once_and_the_least_amounts)
{
    auto_free struct gpu_facts *facts = xcalloc(1, sizeof *facts);
    auto_json json_object *inventory = json_object_new_object();
    inventory_add_gpus(inventory, facts);
    assert_string_equal(json_write(inventory), "{}");
    for (int i = 0; i < 3; i++) {
        struct gpu *gpu = gpu_facts_add(facts, GPU_NVIDIA);
        text_set(gpu->vbios, i ? "96.01" : "96.02");
        gpu->pcie_width = i == 1 ? 8 : 16;
        gpu->power_limit_milliwatts = i ? GPU_UNKNOWN : 700000;
    }
    inventory_add_gpus(inventory, facts);
    assert_string_equal(json_text(inventory, "gpu_vbios"), "96.01 and 96.02");
    assert_int_equal(json_number(inventory, "gpu_link_width", -1), 8);
    assert_int_equal(json_number(inventory, "gpu_power_limit_watts", -1), 700);
}
