#include <sys/stat.h>

#include "fake_node.h"

static const char *not_root(void)
{
    return geteuid() ? "it takes root to own files" : NULL;
}

TEST_UNLESS(not_root, test_a_file_must_have_its_type_owner_and_mode)
{
    configure("file /etc/key {\n type = file\n owner = daemon\n mode = 0400\n size_min = 1B\n}");
    scratch_mkdir("etc");
    assert_verdict(look("files"), "fail fs.file-missing/node");
    scratch_write("etc/key", "x");
    assert_int_equal(chmod(scratch("etc/key"), 0644), 0);
    assert_string_equal(look("files")->findings.at->summary,
                        "/etc/key belongs to uid 0, not daemon; it has mode 0644, not 0400");
    assert_int_equal(chown(scratch("etc/key"), 1, 1) | chmod(scratch("etc/key"), 0400), 0);
    assert_verdict(look("files"), "ok");
    scratch_write("etc/key", "");
    assert_verdict(look("files"), "fail fs.file-wrong/node");
}

TEST(test_a_file_that_any_user_can_remove_only_warns)
{
    configure("file /open/flag { }");
    scratch_mkdir("open");
    assert_int_equal(chmod(scratch("open"), 0777), 0);
    assert_verdict(look("files"), "warn fs.file-missing/unknown");
}

TEST(test_an_owner_that_does_not_exist_is_no_fault_of_the_node)
{
    configure("file /a { owner = no-such-user }");
    scratch_write("a", "");
    assert_verdict(look("files"), UNKNOWN);
}

TEST(test_a_service_needs_its_very_name_and_user)
{
    configure("service sshd { }\nservice systemd-journald { }");
    fake_process((struct fake_process){.pid = 1, .name = "systemd-journal"});
    fake_process((struct fake_process){.pid = 2, .name = "sshd", .uid = USER_ID});
    fake_process((struct fake_process){.pid = 3, .name = "sshd2"});
    assert_verdict(look("services"), "fail service.down/node");
    fake_process((struct fake_process){.pid = 4, .name = "sshd"});
    assert_verdict(look("services"), "ok");
}

TEST(test_a_service_has_time_to_start_and_to_restart)
{
    struct check_state history = {0};
    configure("service sshd { }");
    fake_process((struct fake_process){.pid = 1, .name = "init"});
    scratch_write("proc/uptime", "30.5 1\n");
    assert_verdict(look_again("services", &history, 0), "ok");
    assert_verdict(look_again("services", &history, MINUTE), "ok");
    scratch_write("proc/uptime", "300.5 1\n");
    fake_process((struct fake_process){.pid = 4, .name = "sshd"});
    assert_verdict(look_again("services", &history, 5 * MINUTE), "ok");
    fake_process((struct fake_process){.pid = 4, .name = "other"});
    assert_verdict(look_again("services", &history, 6 * MINUTE), "ok");
    assert_verdict(look_again("services", &history, 7 * MINUTE), "fail service.down/node");
    check_state_free(&history);
}

TEST(test_a_link_that_exists_must_also_be_up_and_at_its_rate)
{
    configure("link eth0 { rate = 10 Gb/s }");
    assert_verdict(look("links"), "fail hardware.link/node");
    scratch_write("sys/class/net/eth0/operstate", "down\n");
    assert_verdict(look("links"), "fail hardware.link/node");
    scratch_write("sys/class/net/eth0/operstate", "up\n");
    scratch_write("sys/class/net/eth0/speed", "1000\n");
    assert_verdict(look("links"), "fail hardware.link-rate/node");
    scratch_write("sys/class/net/eth0/speed", "-1\n");
    assert_verdict(look("links"), UNKNOWN);
    scratch_write("sys/class/net/eth0/speed", "25000\n");
    assert_verdict(look("links"), "ok");
}

TEST(test_a_port_is_not_taken_for_one_with_a_longer_name)
{
    scratch_write("sys/class/infiniband/mlx5_10/ports/1/state", "4: ACTIVE\n");
    scratch_write("sys/class/infiniband/mlx5_10/ports/1/rate", "100 Gb/sec (4X EDR)\n");
    configure("link mlx5_10:1 { rate = 100G }");
    assert_verdict(look("links"), "ok");
    configure("link mlx5_10 { rate = 200G }");
    assert_verdict(look("links"), "fail hardware.link-rate/node");
    configure("link mlx5_1 { }");
    assert_verdict(look("links"), "fail hardware.link/node");
}

TEST(test_cpus_are_counted_again_when_one_goes_offline)
{
    struct check_state history = {0};
    configure("hardware a {\n sockets = 2\n cores = 4\n cpus = 8\n}");
    assert_verdict(look("hardware"), UNKNOWN);
    for (int cpu = 0; cpu < 8; cpu++) {
        const char *folder = format("sys/devices/system/cpu/cpu%d/topology", cpu);
        scratch_write(format("%s/physical_package_id", folder), format("%d\n", cpu % 2));
        scratch_write(format("%s/thread_siblings_list", folder),
                      format("%d,%d\n", cpu % 4, cpu % 4 + 4));
    }
    scratch_write("sys/devices/system/cpu/online", "0-7\n");
    assert_verdict(look_again("hardware", &history, 0), "ok");
    scratch_write("sys/devices/system/cpu/online", "0-6\n");
    assert_verdict(look_again("hardware", &history, 1), "fail hardware.cpus/node");
    check_state_free(&history);
}

TEST(test_a_management_display_is_no_gpu)
{
    configure("hardware a { gpus = 2 }");
    scratch_mkdir("sys/bus/pci/drivers/ast/0000:02:00.0");
    scratch_mkdir("sys/bus/pci/drivers/nvidia/module");
    scratch_mkdir("sys/bus/pci/drivers/nvidia/0000:17:00.0");
    assert_verdict(look("hardware"), "fail hardware.gpus/node");
    scratch_mkdir("sys/bus/pci/drivers/nvidia/0000:65:00.0");
    assert_verdict(look("hardware"), "ok");
}

TEST(test_hardware_is_judged_by_the_meminfo_that_its_pass_has_read)
{
    struct check_pass pass = {.config = &config};
    struct check_result memory, hardware;
    scratch_write("proc/meminfo", "MemTotal: 65000000 kB\nMemAvailable: 60000000 kB\n");
    configure("hardware a { memory = 72G }");
    assert_int_equal(check_pass_open(&pass, scratch(""), scratch("")), 0);
    check_run(check_find("memory"), &pass, &memory);
    check_run(check_find("hardware"), &pass, &hardware);
    check_pass_close(&pass);
    assert_verdict(&hardware, "fail hardware.memory/node");
    check_result_free(&memory);
    check_result_free(&hardware);
}

TEST(test_memory_and_swap_must_be_within_the_tolerance)
{
    scratch_write("proc/meminfo", "MemTotal: 65000000 kB\nMemAvailable: 900 kB\nSwapTotal: 0 kB\n");
    configure("hardware a {\n memory = 64G\n swap = 0\n free_min = 800K\n}");
    assert_verdict(look("hardware"), "ok");
    configure("hardware a {\n memory = 72G\n swap = 2G\n}");
    assert_verdict(look("hardware"), "fail hardware.memory/node hardware.swap/node");
    configure("hardware a { free_min = 1G }");
    assert_verdict(look("hardware"), "warn hardware.free-memory/unknown");
    fake_step(7);
    assert_verdict(look("hardware"), "ok");
}

TEST(test_a_high_load_only_warns)
{
    configure("hardware a { load_max = 8.5 }");
    scratch_write("proc/loadavg", "8.50 99 99 1/2 3\n");
    assert_verdict(look("hardware"), "ok");
    scratch_write("proc/loadavg", "8.51 1 1 1/2 3\n");
    assert_verdict(look("hardware"), "warn hardware.load/unknown");
}
