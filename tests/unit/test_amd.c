/* AMD GPUs, on trees in the formats of amdgpu and amdkfd. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "fake_node.h"

#define PAGES "ras/gpu_vram_bad_pages"
#define PAGE(flag) "0x0001f3a0 : 0x00001000 : " flag "\n"

static struct check_state history;
static int64_t now;

static const char *pci(int gpu)
{
    return format("0000:%02x:00.0", 0x1b + 0x20 * gpu);
}

/* A GPU is behind the slot's port and the two ports of its own switch. */
static const char *file(int gpu, const char *name)
{
    return format("sys/devices/slot%d/up/down/%s/%s", gpu, pci(gpu), name);
}

static void set(int gpu, const char *name, const char *text)
{
    scratch_write(file(gpu, name), format("%s\n", text));
}

static void link_in(const char *folder, int gpu)
{
    scratch_mkdir(folder);
    assert_int_equal(symlink(scratch(file(gpu, "")), scratch(format("%s/%s", folder, pci(gpu)))),
                     0);
}

static void unbind(int gpu)
{
    assert_int_equal(unlink(scratch(format("sys/bus/pci/drivers/amdgpu/%s", pci(gpu)))), 0);
    scratch_remove(file(gpu, "driver"));
}

static void kfd_node(int node, int id, unsigned location)
{
    scratch_write(format("sys/class/kfd/kfd/topology/nodes/%d/gpu_id", node), format("%d\n", id));
    scratch_write(format("sys/class/kfd/kfd/topology/nodes/%d/properties", node),
                  format("cpu_cores_count 0\nlocation_id %u\ndomain 0\n", location));
}

static void kfd_process(int pid, int id, int64_t bytes)
{
    scratch_write(format("sys/class/kfd/kfd/proc/%d/vram_%d", pid, id),
                  format("%lld\n", (long long)bytes));
}

static void restart(void)
{
    check_state_free(&history);
    now = HOUR;
}

/* A node with healthy MI300Xs, whose KFD ids start at 100. */
static void node_with(int count)
{
    static const char *const files[][2] = {
        {"vendor", "0x1002"},
        {"device", "0x74a1"},
        {"class", "0x120000"},
        {"config", "0123456789abcdef"},
        {"driver", ""},
        {"product_name", "AMD Instinct MI300X OAM"},
        {"serial_number", "692251001124"},
        {"vbios_version", "113-M3000100-102"},
        {"power/runtime_status", "active"},
        {"power/control", "on"},
        {"gpu_busy_percent", "0"},
        {"mem_busy_percent", "0"},
        {"mem_info_vram_total", "206141652992"},
        {"mem_info_vram_used", "297766912"},
        {"pcie_replay_count", "0"},
        {"current_link_width", "16"},
        {"max_link_width", "16"},
        {"../vendor", "0x1002"},
        {"../../vendor", "0x1002"},
        {"../../current_link_width", "16"},
        {"../../max_link_width", "16"},
        {"../../max_link_speed", "32.0 GT/s PCIe"},
        {"../../../vendor", "0x1000"},
        {"../../../max_link_width", "16"},
        {"ras/features", "feature mask: 0x3ffb"},
        {"ras/umc_err_count", "ue: 0\nce: 0\nde: 0"},
        {"ras/gfx_err_count", "ue: 0\nce: 0"},
        {"ras/xgmi_wafl_err_count", "ue: 0\nce: 0"},
        {"hwmon/hwmon4/temp2_input", "41000"},
        {"hwmon/hwmon4/power1_input", "139000000"},
        {"hwmon/hwmon4/power1_cap", "750000000"},
        {"hwmon/hwmon4/freq1_input", "2100000000"},
    };
    restart();
    scratch_write("proc/uptime", "9000.00 1.00\n");
    scratch_write("proc/sys/kernel/osrelease", "6.8.0\n");
    fake_process((struct fake_process){.pid = 1, .name = "init"});
    scratch_mkdir("sys/class/kfd/kfd/proc");
    kfd_node(0, 0, 0);
    for (int gpu = 0; gpu < count; gpu++) {
        for (size_t i = 0; i < COUNT(files); i++)
            set(gpu, files[i][0], files[i][1]);
        set(gpu, "unique_id", format("5fd4a1b2c3d4e5f%d", gpu));
        scratch_write(file(gpu, PAGES), "");
        link_in("sys/bus/pci/devices", gpu);
        link_in("sys/bus/pci/drivers/amdgpu", gpu);
        kfd_node(gpu + 1, 100 + gpu, (unsigned)(0x1b + 0x20 * gpu) << 8);
    }
}

static void make_radeon(int gpu)
{
    set(gpu, "class", "0x030000");
    set(gpu, "device", "0x744c");
    set(gpu, "boot_vga", "0");
}

/* A pass of the daemon whose samples were all taken after the call, however busy the machine is. */
static const struct check_result *after(int64_t time)
{
    config.probe_timeout = 1000 * HOUR;
    now += time;
    for (int round = 0; round < 2; round++) {
        now += SECOND;
        look_again("gpu", &history, now);
        for (int64_t end = clock_steady() + MINUTE; probes_are_open(history.adapter_probes);) {
            assert_true(clock_steady() < end);
            usleep(1000);
        }
    }
    return look_again("gpu", &history, now);
}

static const struct gpu_facts *facts(void)
{
    return check_gpus(&(struct check_pass){.state = &history});
}

static int64_t reading(const struct check_result *result, const char *device, const char *name)
{
    array_each (one, &result->readings)
        if (text_equal(one->device, device) && text_equal(one->name, name))
            return one->value;
    return -1;
}

static void assert_fault(const struct check_result *result, const char *expected, const char *words)
{
    assert_verdict(result, expected);
    assert_contains(result->findings.at[0].summary, words);
}

TEST(test_a_node_without_an_amd_gpu_is_skipped_and_starts_no_process)
{
    node_with(0);
    scratch_write("sys/bus/pci/devices/0000:03:00.0/vendor", "0x1a03\n");
    scratch_write("sys/bus/pci/devices/0000:03:00.0/class", "0x030000\n");
    assert_verdict(after(0), "skipped");
    assert_null(history.adapter_probes);
    assert_int_equal(facts()->count, 0);
}

TEST(test_busy_and_power_capped_gpus_are_healthy_and_give_their_readings)
{
    node_with(8);
    set(3, "gpu_busy_percent", "100");
    set(3, "hwmon/hwmon4/power1_cap", "400000000");
    set(3, "hwmon/hwmon4/power1_input", "400000000");
    scratch_remove(file(4, "hwmon/hwmon4/power1_input"));
    set(4, "hwmon/hwmon4/power1_average", "90000000");
    const struct check_result *result = look("gpu");
    assert_verdict(result, "ok");
    assert_string_equal(result->detail, "8 GPUs");
    assert_int_equal(reading(result, "gpu3", "gpu_utilization_percent"), 100);
    assert_int_equal(reading(result, "gpu3", "gpu_power_limit_watts"), 400);
    assert_int_equal(reading(result, "gpu4", "gpu_power_watts"), 90);
    assert_int_equal(reading(result, "gpu7", "gpu_temperature_celsius"), 41);
    assert_int_equal(reading(result, "gpu7", "gpu_clock_mhz"), 2100);
    assert_int_equal(reading(result, "gpu7", "gpu_pcie_width"), 16);
    assert_int_equal(reading(result, "gpu7", "gpu_memory_total_bytes"), 206141652992);
    assert_int_equal(reading(result, "gpu7", "gpu_memory_clock_mhz"), -1);
}

TEST(test_the_facts_identify_each_gpu)
{
    node_with(2);
    after(0);
    const struct gpu *gpu = &facts()->at[1];
    assert_int_equal(gpu->vendor, GPU_AMD);
    assert_string_equal(gpu_label(gpu).text, "GPU 1 (0000:3b:00.0, GPU-5fd4a1b2c3d4e5f1)");
    assert_string_equal(gpu->name, "AMD Instinct MI300X OAM");
    assert_string_equal(gpu->serial, "692251001124");
    assert_string_equal(gpu->vbios, "113-M3000100-102");
    assert_string_equal(gpu->driver_version, "6.8.0");
    scratch_write("sys/module/amdgpu/version", "6.10.5\n");
    restart();
    after(0);
    assert_string_equal(facts()->at[1].driver_version, "6.10.5");
}

TEST(test_an_uncorrected_error_fails_in_any_block_and_either_file_name)
{
    node_with(2);
    set(1, "ras/gfx_err_count", "ue: 1\nce: 0");
    assert_fault(look("gpu"), "fail gpu.ecc/node",
                 "GPU 1 (0000:3b:00.0, GPU-5fd4a1b2c3d4e5f1) has had 1 uncorrected ECC error in "
                 "its gfx block, and needs a node reboot");
    scratch_remove(file(1, "ras/umc_err_count"));
    set(1, "ras/aca_umc", "ue: 2\nce: 0\nde: 2");
    assert_fault(look("gpu"), "fail gpu.ecc/node", "3 uncorrected ECC errors in its memory");
}

TEST(test_corrected_and_deferred_errors_warn_only_while_they_grow)
{
    node_with(1);
    set(0, "ras/umc_err_count", "ue: 0\nce: 90000\nde: 3");
    set(0, "ras/xgmi_wafl_err_count", "ue: 0\nce: 90000");
    assert_verdict(after(0), "ok");
    set(0, "ras/umc_err_count", "ue: 0\nce: 90010\nde: 3");
    set(0, "ras/xgmi_wafl_err_count", "ue: 0\nce: 90010");
    assert_verdict(after(MINUTE), "ok");
    set(0, "ras/umc_err_count", "ue: 0\nce: 190000\nde: 4");
    set(0, "ras/xgmi_wafl_err_count", "ue: 0\nce: 190000");
    assert_verdict(after(MINUTE), "warn gpu.ecc/node gpu.ecc/node gpu.nvlink/node");
    assert_verdict(after(2 * HOUR), "ok");
}

TEST(test_an_uncorrected_xgmi_error_fails_and_the_file_that_a_read_clears_is_left_alone)
{
    node_with(1);
    set(0, "xgmi_error", "2");
    assert_verdict(look("gpu"), "ok");
    set(0, "ras/xgmi_wafl_err_count", "ue: 1\nce: 0");
    assert_fault(look("gpu"), "fail gpu.nvlink/node", "1 uncorrected XGMI link error");
}

TEST(test_bad_pages_fail_until_they_are_retired)
{
    node_with(1);
    scratch_write(file(0, PAGES), PAGE("R") PAGE("R"));
    assert_verdict(look("gpu"), "ok");
    assert_int_equal(reading(look("gpu"), "gpu0", "gpu_retired_pages"), 2);
    scratch_write(file(0, PAGES), PAGE("R") PAGE("P"));
    assert_fault(look("gpu"), "fail gpu.remap/node", "page still in use, and needs a reset");
    scratch_write(file(0, PAGES), PAGE("R") PAGE("F"));
    assert_fault(look("gpu"), "fail gpu.remap/node", "cannot be retired, and needs replacement");
}

TEST(test_a_driver_that_shows_every_page_as_failed_is_not_believed)
{
    node_with(1);
    scratch_write(file(0, PAGES), PAGE("F") PAGE("F"));
    assert_verdict(look("gpu"), "ok");
}

TEST(test_the_link_to_the_slot_is_judged_against_what_the_slot_allows)
{
    node_with(1);
    set(0, "../../current_link_width", "8");
    assert_fault(look("gpu"), "warn gpu.pcie/node", "x8, not x16");
    set(0, "../../../max_link_width", "8");
    assert_verdict(look("gpu"), "ok");
}

TEST(test_a_radeons_narrow_link_counts_only_under_load)
{
    node_with(1);
    make_radeon(0);
    set(0, "../../current_link_width", "1");
    assert_verdict(look("gpu"), "ok");
    set(0, "gpu_busy_percent", "99");
    assert_verdict(look("gpu"), "warn gpu.pcie/node");
}

TEST(test_pcie_replays_warn_only_at_a_high_rate)
{
    node_with(1);
    set(0, "pcie_replay_count", "50000");
    assert_verdict(after(0), "ok");
    set(0, "pcie_replay_count", "50100");
    assert_verdict(after(MINUTE), "ok");
    set(0, "pcie_replay_count", "60000");
    assert_verdict(after(MINUTE), "warn gpu.pcie/node");
}

TEST(test_a_gpu_whose_configuration_is_all_ones_is_lost_and_a_virtual_one_is_not)
{
    node_with(1);
    set(0, "config",
        "\xff\xff\xff\xff"
        "456789abcdef");
    assert_verdict(look("gpu"), "ok");
    set(0, "config", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff");
    assert_fault(look("gpu"), "fail gpu.lost/node", "fallen off the bus, and needs a node reboot");
}

TEST(test_a_gpu_that_leaves_the_bus_stays_lost_and_keeps_its_name_until_a_reboot)
{
    node_with(3);
    assert_verdict(after(0), "ok");
    unbind(1);
    unlink(scratch(format("sys/bus/pci/devices/%s", pci(1))));
    auto_json json_object *saved = json_object_new_object();
    check_state_save(&history, saved);
    restart();
    check_state_restore(&history, checks, saved, true);
    assert_fault(after(0), "fail gpu.lost/node", "GPU 1 (0000:3b:00.0, GPU-5fd4a1b2c3d4e5f1)");
    assert_int_equal(facts()->at[2].index, 2);
    restart();
    check_state_restore(&history, checks, saved, false);
    assert_verdict(after(0), "ok");
}

TEST(test_a_gpu_without_a_driver_fails_once_the_node_has_booted)
{
    node_with(2);
    unbind(1);
    assert_fault(look("gpu"), "fail gpu.driver/node", "GPU 1 (0000:3b:00.0) has no driver");
    set(1, "class", "0x038000");
    set(1, "device", "0x740c");
    assert_verdict(look("gpu"), "fail gpu.driver/node");
    scratch_write("proc/uptime", "20.00 1.00\n");
    assert_verdict(look("gpu"), UNKNOWN);
}

TEST(test_a_gpu_that_is_given_to_a_virtual_machine_is_no_fault)
{
    node_with(2);
    after(0);
    unbind(0);
    set(0, "driver", "vfio-pci");
    assert_verdict(after(0), "ok");
    assert_int_equal(facts()->count, 1);
    assert_verdict(look("gpu"), "ok");
}

TEST(test_integrated_and_console_gpus_are_left_out)
{
    node_with(3);
    make_radeon(0);
    set(0, "boot_vga", "1");
    set(1, "class", "0x038000");
    set(1, "device", "0x150e");
    scratch_remove(file(1, "mem_busy_percent"));
    make_radeon(2);
    unbind(2);
    assert_verdict(look("gpu"), "skipped");
}

TEST(test_a_suspended_gpu_is_not_queried_and_an_idle_one_is_left_to_suspend)
{
    node_with(1);
    set(0, "power/control", "auto");
    assert_int_equal(reading(look("gpu"), "gpu0", "gpu_temperature_celsius"), -1);
    set(0, "mem_info_vram_used", "1000000000");
    assert_int_equal(reading(look("gpu"), "gpu0", "gpu_temperature_celsius"), 41);
    set(0, "power/runtime_status", "suspended");
    set(0, "config", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff");
    assert_verdict(look("gpu"), "ok");
}

TEST(test_a_reset_fails_only_if_it_does_not_end)
{
    node_with(1);
    after(0);
    set(0, "ras/gfx_err_count", "Query currently inaccessible");
    assert_verdict(after(0), "ok");
    assert_verdict(after(MINUTE), "ok");
    assert_verdict(after(3 * MINUTE), "fail gpu.needs-reset/node");
    set(0, "ras/gfx_err_count", "ue: 0\nce: 0");
    assert_verdict(after(0), "ok");
}

TEST(test_a_reset_does_not_hide_an_uncorrected_error)
{
    node_with(1);
    set(0, "ras/umc_err_count", "ue: 1\nce: 0");
    assert_verdict(after(0), "fail gpu.ecc/node");
    set(0, "ras/umc_err_count", "Query currently inaccessible");
    assert_verdict(after(0), "fail gpu.ecc/node");
}

/* Runs passes until GPU 0 is in the state. */
static void await_state(enum gpu_state state)
{
    for (int64_t end = clock_steady() + MINUTE; facts()->at[0].state != state; usleep(1000)) {
        assert_true(clock_steady() < end);
        look_again("gpu", &history, now += 4 * SECOND);
    }
}

TEST(test_a_gpu_that_hangs_its_reader_is_unresponsive_until_it_answers)
{
    node_with(1);
    after(0);
    scratch_remove(file(0, "config"));
    assert_int_equal(mkfifo(scratch(file(0, "config")), 0600), 0);
    config.probe_timeout = 5 * SECOND;
    look_again("gpu", &history, now += SECOND);
    assert_int_equal(facts()->at[0].state, GPU_PRESENT);
    assert_verdict(look_again("gpu-driver", &history, now), "ok");
    await_state(GPU_HUNG);
    assert_fault(look_again("gpu-driver", &history, now), "fail gpu.unresponsive/node",
                 "GPU 0 (0000:1b:00.0, GPU-5fd4a1b2c3d4e5f0) has not answered a query within 5 s");

    config.probe_timeout = 500;
    assert_verdict(look("gpu"), UNKNOWN);

    scratch_remove(file(0, "config"));
    config.probe_timeout = 5 * SECOND;
    await_state(GPU_PRESENT);
    assert_verdict(look_again("gpu-driver", &history, now), "ok");
}

TEST(test_a_gpu_that_a_program_uses_has_a_minute_to_answer)
{
    node_with(1);
    kfd_process(500, 100, 2 * GB);
    after(0);
    after(0);
    scratch_remove(file(0, "config"));
    assert_int_equal(mkfifo(scratch(file(0, "config")), 0600), 0);
    config.probe_timeout = 5 * SECOND;
    int64_t began = now;
    while (facts()->at[0].state == GPU_PRESENT && now < began + 10 * MINUTE)
        look_again("gpu", &history, now += 4 * SECOND);
    assert_int_equal(facts()->at[0].state, GPU_HUNG);
    assert_true(now - began >= MINUTE);
    scratch_remove(file(0, "config"));
    await_state(GPU_PRESENT);
}

TEST(test_a_process_is_on_the_gpus_where_it_has_memory_or_a_queue)
{
    node_with(2);
    kfd_process(500, 100, 0);
    kfd_process(500, 101, 2 * GB);
    kfd_process(501, 100, 0);
    scratch_write("sys/class/kfd/kfd/proc/501/queues/0/gpuid", "100");
    scratch_write("sys/class/kfd/kfd/proc/501/queues/1/gpuid", "100");
    after(0);
    assert_int_equal(facts()->at[0].process_total, 1);
    assert_int_equal(facts()->at[0].processes.at[0].pid, 501);
    assert_int_equal(facts()->at[1].process_total, 1);
    assert_int_equal(facts()->at[1].processes.at[0].memory_bytes, 2 * GB);
    assert_int_equal(facts()->at[1].mig, 0);
}

TEST(test_the_partitions_of_an_mi300_are_one_gpu)
{
    node_with(1);
    kfd_node(2, 201, 0x1b01);
    kfd_node(3, 202, 0x1b00 | 2U << 28);
    kfd_process(500, 201, 1 * GB);
    kfd_process(500, 202, 2 * GB);
    after(0);
    assert_int_equal(facts()->count, 1);
    assert_int_equal(facts()->at[0].mig, 1);
    assert_int_equal(facts()->at[0].process_total, 1);
    assert_int_equal(facts()->at[0].processes.at[0].memory_bytes, 3 * GB);
}

TEST(test_a_jobs_process_on_a_gpu_warns_only_after_the_job)
{
    node_with(1);
    fake_task(500, 7);
    fake_step(7);
    kfd_process(500, 100, 40 * GB);
    set(0, "mem_info_vram_used", "43000000000");
    assert_verdict(look("gpu"), "ok");
    scratch_remove("proc");
    fake_process((struct fake_process){.pid = 1, .name = "init"});
    fake_task(500, 7);
    assert_fault(look("gpu"), "warn gpu.leftover/job", "that job 7 left behind");
}

TEST(test_memory_that_no_process_owns_fails_once_it_lasts)
{
    node_with(1);
    set(0, "mem_info_vram_used", "900000000"); /* the driver's own */
    after(0);
    assert_verdict(after(10 * MINUTE), "ok");
    set(0, "mem_info_vram_used", "43000000000");
    assert_verdict(after(10 * MINUTE), "ok");
    assert_fault(after(2 * MINUTE), "fail gpu.leftover/node", "that no process owns");
}

TEST(test_memory_is_not_judged_where_its_owners_cannot_be_listed)
{
    node_with(2);
    make_radeon(0);
    scratch_remove("sys/class/kfd/kfd/topology/nodes/2");
    set(0, "mem_info_vram_used", "43000000000");
    set(1, "mem_info_vram_used", "43000000000");
    after(0);
    assert_verdict(after(10 * MINUTE), "ok");
}

TEST(test_damaged_files_never_crash_the_check)
{
    node_with(1);
    for (int i = 0; i < 40; i++) {
        set(0, "ras/umc_err_count", random_damage("ue: 0\nce: 9223372036854775807\nde: 1"));
        set(0, PAGES, random_damage(PAGE("R") PAGE("P") " : "));
        set(0, "unique_id", random_damage("5fd4a1b2c3d4e5f0"));
        scratch_write("sys/class/kfd/kfd/topology/nodes/1/properties",
                      random_damage("a 0\nlocation_id 6912\ndomain 0\n"));
        assert_string_equal(look("gpu")->detail, "1 GPU");
    }
}
