/* The verdicts on NVIDIA GPUs, from made-up facts in simulated time. */
#include "fake_node.h"

#define GIB (INT64_C(1) << 30)
#define PCI3 "0000:13:00.0"
#define NAME3 "GPU 3 (" PCI3 ", GPU-3)"

static struct gpu_facts facts;
static struct check_state history;
static int64_t now;

/* Eight healthy, idle GPUs behind NVSwitches. Returns GPU 3. */
static struct gpu *healthy_node(void)
{
    check_state_free(&history);
    history.gpus = &facts;
    now = DAY;
    facts.count = 0;
    facts.confined = false;
    facts.driver = GPU_DRIVER_OK;
    facts.on_bus = 8;
    facts.display_on_bus = 0;
    scratch_write("proc/uptime", "9000.0 1.0\n");
    fake_process((struct fake_process){.pid = 1, .name = "init"});
    for (int i = 0; i < 8; i++) {
        struct gpu *gpu = gpu_facts_add(&facts, GPU_NVIDIA);
        text_set(gpu->pci, format("0000:1%d:00.0", i));
        text_set(gpu->uuid, format("GPU-%d", i));
        text_set(gpu->name, "NVIDIA H100 80GB HBM3");
        gpu->index = i;
        gpu->recovery = gpu->ecc_corrected = gpu->ecc_uncorrected = 0;
        gpu->remap_pending = gpu->remap_failed = gpu->link_crc_errors = gpu->pcie_replays = 0;
        gpu->fabric_status = gpu->mig = gpu->process_total = gpu->utilization_percent = 0;
        gpu->clock_reasons = GPU_CLOCK_IDLE;
        gpu->links_present = gpu->links_up = 0x3ffff;
        gpu->pcie_width = gpu->pcie_max_width = 16;
        gpu->fabric_state = GPU_FABRIC_DONE;
        gpu->memory_total_bytes = 80 * GIB;
        gpu->memory_reserved_bytes = GIB / 2;
        gpu->memory_used_bytes = 0;
    }
    return &facts.at[3];
}

/* The daemon's next pass. */
static const struct check_result *next(void)
{
    now += 4 * SECOND;
    facts.read_at = now;
    return look_again("gpu", &history, now);
}

/* The last of the daemon's passes over a time. */
static const struct check_result *after(int64_t duration)
{
    for (; duration > 4 * SECOND; duration -= 4 * SECOND)
        next();
    return next();
}

static void restart_daemon(bool same_boot)
{
    auto_json json_object *saved = json_object_new_object();
    check_state_save(&history, saved);
    check_state_free(&history);
    check_state_restore(&history, checks, saved, same_boot);
    history.gpus = &facts;
}

static const char *repair(const struct check_result *result)
{
    const struct evidence *evidence = finding_evidence(result->findings.at, "repair");
    return evidence ? evidence->text : "none";
}

static void hold(struct gpu *gpu, pid_t pid)
{
    gpu->processes.at[0] = (struct gpu_process){.pid = pid};
    gpu->process_total = 1;
    gpu->processes.count = 1;
    gpu->memory_used_bytes = 40 * GIB;
}

static int64_t reading(const struct check_result *result, const char *device, const char *name)
{
    array_each (each, &result->readings)
        if (text_equal(each->device, device) && text_equal(each->name, name))
            return each->value;
    return -1;
}

TEST(a_node_without_gpus_is_skipped)
{
    assert_verdict(look("gpu"), "skipped");
}

TEST(a_busy_power_capped_gpu_with_old_repairs_is_healthy)
{
    struct gpu *gpu = healthy_node();
    fake_step(7);
    fake_task(100, 7);
    hold(gpu, 100);
    gpu->utilization_percent = 100;
    gpu->clock_reasons = GPU_CLOCK_POWER_CAP;
    gpu->power_milliwatts = 699600;
    gpu->ecc_corrected = gpu->pcie_replays = gpu->link_crc_errors = 5000000;
    gpu->remapped_corrected = 1;
    gpu->remapped_uncorrected = 2;
    const struct check_result *result = after(10 * MINUTE);
    assert_verdict(result, "ok");
    assert_int_equal(reading(result, "gpu3", "gpu_power_watts"), 700);
    assert_int_equal(reading(result, "gpu3", "gpu_remapped_rows"), 3);
    assert_int_equal(reading(result, "gpu3", "gpu_nvlinks_up"), 18);
    assert_int_equal(reading(result, "gpu3", "gpu_slowdown"), 0);
    assert_int_equal(reading(result, "gpu3", "gpu_temperature_celsius"), -1);
}

TEST(a_gpu_that_reports_nothing_is_healthy)
{
    healthy_node();
    facts.count = 0;
    gpu_facts_add(&facts, GPU_NVIDIA);
    assert_verdict(after(5 * MINUTE), "ok");
}

TEST(a_lost_gpu_is_named_and_its_peers_are_not_blamed_for_their_links_to_it)
{
    struct gpu *gpu = healthy_node();
    next();
    gpu->state = GPU_LOST;
    facts.at[2].links_up = 0xfff;
    const struct check_result *result = next();
    assert_verdict(result, "fail gpu.lost/node");
    const struct finding *finding = result->findings.at;
    assert_string_equal(finding->summary, NAME3 " has fallen off the bus, and needs a node reboot");
    assert_int_equal(finding_evidence(finding, "gpu")->number, 3);
    assert_string_equal(finding_evidence(finding, "pci")->text, PCI3);
    assert_string_equal(finding_evidence(finding, "uuid")->text, "GPU-3");
    assert_string_equal(repair(result), "reboot");
}

TEST(an_unlisted_gpu_is_lost_unless_it_is_hidden_or_the_node_is_booting)
{
    healthy_node()->state = GPU_UNLISTED;
    assert_verdict(next(), "fail gpu.lost/node");
    facts.confined = true;
    assert_verdict(next(), "ok");
    facts.confined = false;
    scratch_write("proc/uptime", "40.0 1.0\n");
    assert_verdict(next(), UNKNOWN);
}

TEST(an_absent_driver_fails_once_the_node_has_booted)
{
    healthy_node();
    facts.count = 0;
    static const enum gpu_driver faults[] = {GPU_DRIVER_NOT_LOADED, GPU_DRIVER_NO_LIBRARY,
                                             GPU_DRIVER_FAILED};
    for (size_t i = 0; i < COUNT(faults); i++) {
        facts.driver = faults[i];
        scratch_write("proc/uptime", "40.0 1.0\n");
        assert_verdict(next(), UNKNOWN);
        scratch_write("proc/uptime", "400.0 1.0\n");
        assert_verdict(next(), "fail gpu.driver/node");
    }
    facts.driver = GPU_DRIVER_MISMATCH;
    assert_string_equal(repair(next()), "reboot");
    facts.driver = GPU_DRIVER_DENIED;
    assert_verdict(next(), "skipped");
}

TEST(a_missing_library_only_warns_for_a_display_card_or_a_loaded_driver)
{
    healthy_node();
    facts.driver = GPU_DRIVER_NO_LIBRARY;
    facts.display_on_bus = 8;
    assert_verdict(next(), "warn gpu.driver/node");
    facts.display_on_bus = 0;
    scratch_mkdir("sys/bus/pci/drivers/nvidia");
    assert_verdict(next(), "warn gpu.driver/node");
}

TEST(a_driver_that_has_not_answered_leaves_the_last_verdict)
{
    healthy_node();
    facts.driver = GPU_DRIVER_UNRESPONSIVE;
    assert_true(next()->incomplete);
    facts.driver = GPU_DRIVER_STARTING;
    assert_true(next()->incomplete);
}

TEST(the_recovery_action_says_which_repair_is_due)
{
    struct gpu *gpu = healthy_node();
    static const char *const due[] = {"", "fail reset", "fail reboot", "warn none", "fail reset"};
    for (gpu->recovery = 1; gpu->recovery <= 4; gpu->recovery++) {
        const struct check_result *result = next();
        assert_contains(verdict(result), " gpu.needs-reset/node");
        assert_string_equal(format("%s %s", check_status_names[result->status], repair(result)),
                            due[gpu->recovery]);
    }
    gpu->recovery = GPU_UNKNOWN;
    assert_verdict(next(), "ok");
    gpu->state = GPU_RESET_REQUIRED;
    assert_verdict(next(), "fail gpu.needs-reset/node");
}

TEST(one_uncorrected_error_fails_until_the_reset_and_corrected_ones_only_warn)
{
    struct gpu *gpu = healthy_node();
    next();
    gpu->ecc_uncorrected = 1;
    assert_verdict(next(), "fail gpu.ecc/node");
    assert_string_equal(repair(next()), "reset");
    gpu->ecc_uncorrected = 0;
    gpu->ecc_corrected = 1000;
    assert_verdict(next(), "ok");
    gpu->ecc_corrected = 1001;
    assert_verdict(next(), "warn gpu.ecc/node");
    assert_verdict(after(HOUR), "ok");
}

TEST(a_pending_remap_needs_a_reset_and_after_a_failed_one_no_finding_asks_for_a_reset)
{
    struct gpu *gpu = healthy_node();
    gpu->remap_pending = 1;
    assert_verdict(next(), "fail gpu.remap/node");
    assert_string_equal(repair(next()), "reset");
    gpu->remap_failed = gpu->ecc_uncorrected = gpu->recovery = 1;
    const struct check_result *result = next();
    assert_verdict(result, "fail gpu.remap/node gpu.ecc/node gpu.needs-reset/node");
    array_each (finding, &result->findings)
        assert_contains(finding->summary, "needs replacement");
}

TEST(too_many_retired_pages_need_a_replacement)
{
    struct gpu *gpu = healthy_node();
    gpu->retired_pages = 62;
    assert_verdict(next(), "ok");
    gpu->retired_pages = 63;
    assert_string_equal(repair(next()), "replace");
}

TEST(a_hardware_slowdown_fails_only_when_it_lasts)
{
    static const int reasons[] = {GPU_CLOCK_HW_SLOWDOWN, GPU_CLOCK_HW_THERMAL,
                                  GPU_CLOCK_HW_POWER_BRAKE};
    for (size_t i = 0; i < COUNT(reasons); i++) {
        struct gpu *gpu = healthy_node();
        for (int pass = 0; pass < 100; pass++) {
            gpu->clock_reasons = pass % 10 < 3 ? reasons[i] : 0;
            assert_verdict(next(), "ok");
        }
        gpu->clock_reasons = reasons[i];
        assert_verdict(after(28 * SECOND), "ok");
        assert_verdict(next(), "fail gpu.slowdown/node");
        gpu->clock_reasons = 0;
        assert_verdict(next(), "fail gpu.slowdown/node");
        assert_verdict(after(30 * SECOND), "ok");
    }
}

TEST(one_bad_reading_proves_nothing_however_often_it_is_judged)
{
    struct gpu *gpu = healthy_node();
    next();
    now += HOUR;
    gpu->clock_reasons = GPU_CLOCK_HW_SLOWDOWN;
    gpu->memory_used_bytes = 30 * GIB;
    assert_verdict(next(), "ok");
    for (int i = 1; i < 100; i++)
        assert_verdict(look_again("gpu", &history, now + i * SECOND), "ok");
}

TEST(a_gpu_that_overheats_under_load_does_not_pass_by_idling)
{
    struct gpu *gpu = healthy_node();
    gpu->utilization_percent = 100;
    gpu->clock_reasons = GPU_CLOCK_HW_SLOWDOWN | GPU_CLOCK_HW_THERMAL;
    assert_string_equal(after(MINUTE)->findings.at->summary, NAME3 " is slowed by overheating");
    gpu->utilization_percent = gpu->clock_reasons = 0;
    restart_daemon(true);
    assert_verdict(after(3 * HOUR), "fail gpu.slowdown/node");
    gpu->utilization_percent = 100;
    assert_verdict(next(), "ok");
}

TEST(a_software_thermal_slowdown_only_warns)
{
    healthy_node()->clock_reasons = GPU_CLOCK_SW_THERMAL;
    assert_verdict(next(), "ok");
    assert_verdict(after(10 * MINUTE), "warn gpu.slowdown/node");
}

TEST(a_link_that_was_up_fails_until_it_is_up_again)
{
    struct gpu *gpu = healthy_node();
    next();
    array_each (each, &facts)
        each->links_up = 0xffff;
    restart_daemon(true);
    assert_int_equal(next()->findings.count, 8);
    array_each (each, &facts)
        each->links_up = 0x3ffff;
    assert_verdict(next(), "ok");
    gpu->links_up = 0x1ffff;
    assert_contains(next()->findings.at->summary, NAME3 " has 17 NVLinks up, where it had 18");
}

TEST(a_link_that_never_came_up_is_found_by_its_peers)
{
    healthy_node()->links_up = 0;
    assert_contains(next()->findings.at->summary, "has 0 NVLinks up, where its peers have 18");
    scratch_write("proc/uptime", "40.0 1.0\n");
    assert_verdict(next(), "ok");

    healthy_node()->links_up = 0x1ffff;
    facts.at[2].links_up = 0x1ffff;
    facts.count = 4;
    assert_verdict(next(), "fail gpu.nvlink/node gpu.nvlink/node");
}

TEST(pcie_cards_need_no_bridge)
{
    healthy_node();
    array_each (gpu, &facts) {
        text_set(gpu->name, "NVIDIA A100 80GB PCIe");
        gpu->fabric_state = GPU_FABRIC_NONE;
        gpu->links_up = gpu->index < 6 ? 0xfff : 0;
    }
    assert_verdict(next(), "ok");
    facts.at[0].links_up = 0;
    assert_verdict(after(MINUTE), "fail gpu.nvlink/node");
}

TEST(links_may_be_down_for_the_time_of_a_reset_unless_the_gpu_is_in_use)
{
    struct gpu *gpu = healthy_node();
    next();
    for (int reset = 0; reset < 3; reset++) {
        gpu->links_up = 0;
        facts.at[2].links_up = 0xfff;
        assert_verdict(after(40 * SECOND), "warn gpu.nvlink/node gpu.nvlink/node");
        gpu->links_up = facts.at[2].links_up = 0x3ffff;
        assert_verdict(next(), "ok");
    }
    gpu->links_up = 0;
    assert_verdict(after(MINUTE), "fail gpu.nvlink/node");

    hold(healthy_node(), 1);
    gpu->links_up = 0;
    assert_verdict(next(), "fail gpu.nvlink/node");
}

TEST(a_gpu_that_each_reading_initializes_is_not_stuck_joining_the_fabric)
{
    struct gpu *gpu = healthy_node();
    gpu->fabric_state = GPU_FABRIC_IN_PROGRESS;
    gpu->persistence = 0;
    assert_verdict(after(10 * MINUTE), "warn gpu.fabric/node");
    hold(gpu, 1);
    assert_verdict(after(4 * MINUTE), "fail gpu.fabric/node");
}

TEST(a_driver_that_users_have_starved_is_no_fault)
{
    static const char memory[] = "MemTotal: 500000000 kB\nMemFree: %d kB\nMemAvailable: %d kB\n";
    struct gpu *gpu = healthy_node();
    scratch_write("proc/meminfo", format(memory, 200000, 200000));
    gpu->state = GPU_INIT_FAILED;
    assert_verdict(next(), UNKNOWN);
    gpu->state = GPU_LOST;
    assert_verdict(next(), "fail gpu.lost/node");
    facts.driver = GPU_DRIVER_FAILED;
    assert_verdict(next(), UNKNOWN);

    scratch_write("proc/meminfo", format(memory, 200000, 9000000));
    facts.exhausted = true;
    assert_verdict(next(), "fail gpu.driver/node");
    fake_process((struct fake_process){.pid = 100, .uid = USER_ID, .name = "bash"});
    assert_verdict(next(), UNKNOWN);
    facts.exhausted = false;
    assert_verdict(next(), "fail gpu.driver/node");
}

TEST(a_process_that_is_exiting_still_owns_its_memory)
{
    hold(healthy_node(), 100);
    scratch_write("proc/100/status", "Name:\tpython\nState:\tR (running)\nUid:\t1000\n");
    assert_verdict(after(10 * MINUTE), "ok");
    scratch_remove("proc/100");
    assert_verdict(after(10 * MINUTE), "fail gpu.leftover/node");
}

TEST(only_roots_stuck_helper_is_left_to_the_gpu_driver_check)
{
    static const char status[] = "Name:\trollcall-nvml\nState:\tD (disk sleep)\nUid:\t%d\n";
    for (int uid = 0; uid <= USER_ID; uid += USER_ID) {
        healthy_node();
        scratch_write("proc/100/status", format(status, uid));
        look_again("processes", &history, now);
        assert_verdict(look_again("processes", &history, now + HOUR),
                       uid ? "warn process.unkillable/unknown" : "ok");
    }
}

TEST(mig_may_turn_links_off_and_hide_processes)
{
    struct gpu *gpu = healthy_node();
    next();
    gpu->mig = 1;
    gpu->links_up = 0;
    gpu->memory_used_bytes = 10 * GIB;
    facts.at[2].links_up = 0xfff;
    assert_verdict(after(5 * MINUTE), "ok");
    facts.at[2].links_up = 0xff;
    assert_verdict(next(), "fail gpu.nvlink/node");
}

TEST(link_errors_count_by_their_growth)
{
    struct gpu *gpu = healthy_node();
    next();
    gpu->link_crc_errors = 5999;
    assert_verdict(next(), "ok");
    gpu->link_crc_errors = 6000;
    assert_verdict(next(), "warn gpu.nvlink/node");
    gpu->link_crc_errors = 360000;
    assert_verdict(next(), "fail gpu.nvlink/node");
    restart_daemon(true);
    assert_verdict(after(2 * HOUR), "fail gpu.nvlink/node");
    gpu->link_crc_errors = 0;
    assert_verdict(next(), "ok");
}

TEST(a_narrow_link_warns_unless_the_slot_is_narrow)
{
    struct gpu *gpu = healthy_node();
    gpu->pcie_generation = 1;
    gpu->pcie_max_generation = 5;
    assert_verdict(next(), "ok");
    gpu->pcie_width = 8;
    assert_verdict(next(), "warn gpu.pcie/node");
    scratch_write("sys/devices/port/max_link_width", "8\n");
    scratch_mkdir("sys/devices/port/gpu");
    scratch_mkdir("sys/bus/pci/devices");
    assert_int_equal(symlink("../../../devices/port/gpu", scratch("sys/bus/pci/devices/" PCI3)), 0);
    assert_verdict(next(), "ok");
    gpu->pcie_width = 4;
    assert_contains(next()->findings.at->summary, "link of x4, not x8");
}

TEST(a_faster_pcie_link_may_replay_more)
{
    struct gpu *gpu = healthy_node();
    next();
    gpu->pcie_replays = 1500;
    gpu->pcie_max_generation = 5;
    assert_verdict(next(), "ok");
    gpu->pcie_max_generation = 4;
    assert_verdict(next(), "warn gpu.pcie/node");
}

TEST(a_gpu_must_join_the_fabric_once_the_node_has_booted)
{
    struct gpu *gpu = healthy_node();
    gpu->fabric_state = GPU_FABRIC_NOT_STARTED;
    gpu->links_up = 0;
    assert_verdict(next(), "fail gpu.fabric/node");
    scratch_write("proc/uptime", "40.0 1.0\n");
    assert_verdict(next(), "ok");

    healthy_node()->fabric_state = GPU_FABRIC_IN_PROGRESS;
    assert_verdict(after(2 * MINUTE), "warn gpu.fabric/node");
    assert_verdict(after(2 * MINUTE), "fail gpu.fabric/node");
    gpu->fabric_state = GPU_FABRIC_DONE;
    assert_verdict(next(), "ok");
    gpu->fabric_status = 999;
    assert_verdict(next(), "fail gpu.fabric/node");
}

TEST(a_process_that_a_job_left_warns_and_is_private_even_beside_another_job)
{
    struct gpu *gpu = healthy_node();
    fake_step(8);
    fake_task(100, 7);
    hold(gpu, 100);
    assert_verdict(next(), "ok");
    const struct check_result *result = after(config.stray_after);
    assert_verdict(result, "warn gpu.leftover/job");
    assert_contains(result->findings.at->summary, "pid 100) that job 7 left behind");
    assert_int_equal(finding_evidence(result->findings.at, "uid")->number, USER_ID);
    assert_verdict(after(10 * MINUTE), "warn gpu.leftover/job");
    gpu->processes.count = 0;
    gpu->process_total = gpu->memory_used_bytes = 0;
    assert_verdict(next(), "ok");
}

TEST(a_service_may_hold_a_gpu_and_a_login_only_warns)
{
    hold(healthy_node(), 1);
    assert_verdict(after(10 * MINUTE), "ok");
    fake_process((struct fake_process){.pid = 100, .uid = USER_ID, .name = "python"});
    hold(healthy_node(), 100);
    assert_verdict(after(10 * MINUTE), "warn gpu.leftover/unknown");
}

TEST(memory_that_no_process_owns_fails_until_it_is_freed)
{
    struct gpu *gpu = healthy_node();
    gpu->memory_used_bytes = 30 * GIB;
    assert_verdict(after(MINUTE), "ok");
    assert_verdict(next(), "fail gpu.leftover/node");
    fake_process((struct fake_process){.pid = 100, .uid = USER_ID, .name = "bash"});
    assert_verdict(after(10 * MINUTE), "fail gpu.leftover/node");
    gpu->memory_used_bytes = 0;
    assert_verdict(next(), "ok");
}

TEST(memory_that_a_user_could_be_holding_never_fails)
{
    fake_process((struct fake_process){.pid = 100, .uid = USER_ID, .name = "bash"});
    healthy_node()->memory_used_bytes = 30 * GIB;
    assert_verdict(after(10 * MINUTE), "warn gpu.leftover/unknown");

    scratch_remove("proc/100");
    scratch_write("sys/devices/system/node/has_cpu", "0\n");
    scratch_write("sys/devices/system/node/has_memory", "0-1\n");
    assert_verdict(after(10 * MINUTE), "warn gpu.leftover/unknown");
    fake_step(7);
    assert_verdict(after(10 * MINUTE), "ok");
}

TEST(what_an_old_driver_reserves_is_no_leftover)
{
    struct gpu *gpu = healthy_node();
    gpu->memory_reserved_bytes = GPU_UNKNOWN;
    gpu->memory_used_bytes = GIB;
    assert_verdict(after(10 * MINUTE), "ok");
    check_state_free(&history);
}
