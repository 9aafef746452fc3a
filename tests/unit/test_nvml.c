/* The reader and its real helper process, on the stand-in NVML. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "gpu/bus.h"
#include "gpu/helper.h"
#include "gpu/overdue.h"
#include "gpu/reader.h"
#include "procfs/stat.h"

#include "fake_node.h"

#define TIMEOUT HOUR
#define INTERVAL (4 * SECOND)
#define PATIENCE MINUTE
#define U GPU_UNKNOWN

static const struct gpu_demand idle = {.urgent = true}, busy = {.job_running = true};
static struct gpu_reader *reader;
static const struct gpu_facts *facts;
static int root = -1;

static void drive(const char *lines)
{
    const char *text = format("count 2\n%s\n", lines);
    assert_int_equal(file_replace(scratch("nvml"), text, strlen(text)), 0);
}

static void add_device(const char *pci, const char *class, const char *driver)
{
    scratch_write(format("sys/bus/pci/devices/%s/vendor", pci), "0x10de\n");
    scratch_write(format("sys/bus/pci/devices/%s/class", pci), class);
    if (!driver)
        return;
    scratch_write(format("sys/bus/pci/drivers/%s/%s", driver, pci), "");
    assert_int_equal(symlink(format("../../drivers/%s", driver),
                             scratch(format("sys/bus/pci/devices/%s/driver", pci))),
                     0);
}

static void restart_reader(void)
{
    gpu_reader_free(reader);
    reader = gpu_reader_new(scratch("socket"));
    facts = gpu_reader_facts(reader);
}

static void start_without_gpus(void)
{
    scratch_mkdir("sys");
    setenv("NVML_STAND_IN", scratch("nvml"), true);
    close_pointer(&root);
    root = open(scratch(""), O_PATH | O_CLOEXEC);
    restart_reader();
}

static void start(const char *lines)
{
    start_without_gpus();
    add_device("0000:18:00.0", "0x030200\n", "nvidia");
    add_device("0000:19:00.0", "0x030200\n", "nvidia");
    drive(lines);
}

static bool request_at(struct gpu_demand demand, int64_t now)
{
    demand.root = root;
    demand.interval = INTERVAL;
    return gpu_reader_request(reader, &demand, now);
}

static void await_change(void)
{
    for (int64_t end = clock_steady() + PATIENCE; !gpu_reader_poll(reader, TIMEOUT, clock_steady());
         usleep(1000))
        assert_true(clock_steady() < end);
}

static void read_for(struct gpu_demand demand)
{
    assert_true(request_at(demand, clock_steady()));
    await_change();
}

/* How many processes have the stand-in's file open, as they would the GPUs. */
static int holders(void)
{
    int count = 0;
    auto_closedir DIR *all = dir_open(AT_FDCWD, "/proc");
    for (struct dirent *process; (process = dir_next(all));) {
        auto_free char *path = text_format("/proc/%s/fd", process->d_name);
        auto_closedir DIR *files = dir_open(AT_FDCWD, path);
        for (struct dirent *file; files && (file = dir_next(files));) {
            char target[512] = "";
            count += readlinkat(dirfd(files), file->d_name, target, sizeof target - 1) > 0 &&
                     text_after(target, getenv("NVML_STAND_IN"));
        }
    }
    return count;
}

TEST(every_reading_reaches_the_facts)
{
    start("node 7\n1.minor 5\n1.recovery 2\n1.ecc_corrected 5000000000\n1.ecc_uncorrected 3\n"
          "1.remapped_corrected 4\n1.remapped_uncorrected 6\n1.remap_pending 1\n"
          "1.clock_reasons 0x48\n1.clock_mhz 345\n1.power_limit_milliwatts 500000\n"
          "1.links_up 0x3fff7\n1.link_crc_errors 11\n1.link_replays 12\n1.link_recoveries 13\n"
          "1.pcie_width 8\n1.pcie_generation 1\n1.pcie_replays 14\n1.fabric_status 10\n"
          "1.utilization_percent 99\n1.memory_used_bytes 1024\n1.compute_mode 3\n0.mig 1\n"
          "1.processes 10:100,11:200:mps,10:100:graphics,12:1:graphics,13");
    read_for(idle);
    assert_int_equal(facts->driver, GPU_DRIVER_OK);
    assert_int_equal(facts->count, 2);
    const struct gpu *gpu = &facts->at[1];
    assert_string_equal(gpu_label(gpu).text,
                        "GPU 1 (0000:19:00.0, GPU-5fd4a1c0-0000-4000-8000-000007000001)");
    assert_string_equal(
        format("%s|%s|%s|%s", gpu->name, gpu->serial, gpu->vbios, gpu->driver_version),
        "NVIDIA H100 80GB HBM3|1650000007001|96.00.74.00.01|570.133.20");
#define IS(member, value) assert_int_equal(gpu->member, value)
    IS(state, GPU_PRESENT), IS(minor, 5), IS(recovery, GPU_RECOVERY_REBOOT);
    IS(ecc_corrected, 5000000000), IS(ecc_uncorrected, 3), IS(retired_pages, U);
    IS(remapped_corrected, 4), IS(remapped_uncorrected, 6), IS(remap_pending, 1),
        IS(remap_failed, 0);
    IS(clock_reasons, 0x48), IS(clock_mhz, 345), IS(max_clock_mhz, 1980),
        IS(memory_clock_mhz, 2619);
    IS(power_milliwatts, 70000), IS(power_limit_milliwatts, 500000);
    IS(default_power_limit_milliwatts, 700000), IS(temperature_celsius, 31);
    IS(links_present, 0x3ffff), IS(links_up, 0x3fff7);
    IS(link_crc_errors, 11), IS(link_replays, 12), IS(link_recoveries, 13);
    IS(pcie_width, 8), IS(pcie_max_width, 16), IS(pcie_replays, 14);
    IS(pcie_generation, 1), IS(pcie_max_generation, 5);
    IS(fabric_state, GPU_FABRIC_DONE), IS(fabric_status, 10), IS(utilization_percent, 99);
    IS(memory_used_bytes, 1024), IS(memory_reserved_bytes, 486539264);
    IS(mig, 0), IS(persistence, 1), IS(compute_mode, GPU_COMPUTE_EXCLUSIVE_PROCESS);
    IS(process_total, 4), IS(processes.count, 4);
    IS(processes.at[0].pid, 11), IS(processes.at[0].mps, true),
        IS(processes.at[0].memory_bytes, 200);
    IS(processes.at[1].pid, 10), IS(processes.at[1].graphics, false);
    IS(processes.at[2].memory_bytes, U), IS(processes.at[3].graphics, true);
    gpu = &facts->at[0];
    IS(mig, 1), IS(utilization_percent, U), IS(ecc_uncorrected, 0), IS(process_total, 0);
}

TEST(an_older_driver_gives_what_it_has)
{
    start("missing nvmlDeviceGetCurrentClocksEventReasons,nvmlDeviceGetMemoryInfo_v2,"
          "nvmlDeviceGetGpuFabricInfoV,nvmlDeviceGetGpuFabricInfo,nvmlDeviceGetRemappedRows,"
          "nvmlDeviceGetComputeRunningProcesses_v3,nvmlDeviceGetMigMode\n"
          "recovery none\nretired_pages 9\nremap_pending 1\nlink_sums 1\nlink_crc_errors 7\n"
          "links_present 0x3f\nprocesses 10:100\n1.links_present none");
    read_for(idle);
    const struct gpu *gpu = &facts->at[0];
    IS(state, GPU_PRESENT), IS(clock_reasons, GPU_CLOCK_IDLE), IS(recovery, U), IS(mig, U);
    IS(memory_used_bytes, 486539264), IS(memory_reserved_bytes, U), IS(fabric_state, U);
    IS(remapped_corrected, U), IS(retired_pages, 9), IS(remap_pending, 1);
    IS(links_up, 0x3f), IS(link_crc_errors, 7), IS(processes.count, 1);
    gpu = &facts->at[1];
    IS(links_present, U), IS(link_crc_errors, U);
}

TEST(more_processes_than_fit_are_counted)
{
    auto_buf struct buf lines = {0};
    buf_printf(&lines, "processes ");
    for (int pid = 1; pid <= 300; pid++)
        buf_printf(&lines, "%d:1,", pid);
    start(buf_text(&lines));
    read_for(idle);
    assert_int_equal(facts->at[0].processes.count, MAX_GPU_PROCESSES);
    assert_int_equal(facts->at[0].process_total, 300);
}

TEST(a_failed_gpu_keeps_its_name_and_can_recover)
{
    const struct {
        int error;
        enum gpu_state state;
    } cases[] = {{15, GPU_LOST}, {16, GPU_RESET_REQUIRED}, {999, GPU_INIT_FAILED}};
    start("");
    for (size_t i = 0; i < COUNT(cases); i++) {
        drive("");
        read_for(busy);
        assert_int_equal(facts->at[0].state, GPU_PRESENT);
        drive(format("0.error %d", cases[i].error));
        read_for(busy);
        assert_int_equal(facts->at[0].state, cases[i].state);
        assert_string_equal(facts->at[0].pci, "0000:18:00.0");
        assert_contains(facts->at[0].uuid, "GPU-5fd4");
        read_for(busy); /* now it cannot be opened either */
        assert_int_equal(facts->count, 2);
        assert_int_equal(facts->at[0].state, cases[i].state);
        assert_int_equal(facts->at[1].state, GPU_PRESENT);
        assert_true(facts->confined || *facts->at[0].uuid);
    }
}

TEST(the_drivers_errors_are_told_apart)
{
    const int cases[][2] = {{9, GPU_DRIVER_NOT_LOADED}, {18, GPU_DRIVER_MISMATCH},
                            {4, GPU_DRIVER_DENIED},     {17, GPU_DRIVER_DENIED},
                            {20, GPU_DRIVER_FAILED},    {999, GPU_DRIVER_FAILED},
                            {0, GPU_DRIVER_OK}};
    start("");
    for (size_t i = 0; i < COUNT(cases); i++) {
        drive(format("init_error %d", cases[i][0]));
        read_for(idle);
        assert_int_equal(facts->driver, cases[i][1]);
        assert_int_equal(facts->exhausted, cases[i][0] == 20);
        assert_int_equal(facts->on_bus, 2);
    }
}

TEST(a_gpu_that_a_cgroup_hides_is_left_out)
{
    start("1.error 17");
    read_for(idle);
    assert_int_equal(facts->count, 1);
    assert_true(facts->confined);
}

TEST(root_keeps_no_file_in_tmp)
{
    auto_free char *roots = gpu_helper_path(scratch("absent/socket"), 0);
    auto_free char *users = gpu_helper_path(scratch("absent/socket"), 1000);
    assert_string_equal(roots, "/run/rollcall-nvml");
    assert_string_equal(users, "/tmp/rollcall-nvml-1000");
}

TEST(an_unloaded_kernel_module_is_not_loaded_by_asking)
{
    start_without_gpus();
    add_device("0000:18:00.0", "0x030000\n", NULL);
    drive("crash nvmlInit_v2");
    read_for(idle);
    assert_int_equal(facts->driver, GPU_DRIVER_NOT_LOADED);
    assert_int_equal(facts->display_on_bus, 1);
}

TEST(a_library_that_crashes_is_reported_and_retried_later)
{
    start("1.crash nvmlDeviceGetTemperature");
    read_for(busy);
    assert_int_equal(facts->driver, GPU_DRIVER_FAILED);
    assert_contains(facts->driver_error, "died in nvmlDeviceGetTemperature");
    assert_false(request_at(busy, clock_steady() + INTERVAL));
    drive("");
    assert_true(request_at(busy, clock_steady() + MINUTE));
    await_change();
    assert_int_equal(facts->driver, GPU_DRIVER_OK);
}

TEST(a_node_with_no_gpu_of_its_own_gets_no_helper)
{
    start_without_gpus();
    add_device("0000:18:00.0", "0x030200\n", "vfio-pci");
    add_device("0000:19:00.0", "0x068000\n", NULL); /* an NVSwitch */
    assert_false(request_at(idle, clock_steady()));
    assert_int_equal(facts->driver, GPU_DRIVER_UNUSED);
    assert_int_equal(access(scratch("socket-nvml"), F_OK), -1);
    assert_verdict(look("gpu-driver"), "skipped");
}

TEST(the_gpus_stay_open_only_for_a_job_on_a_healthy_node)
{
    start("");
    read_for(busy);
    assert_int_equal(holders(), 1);
    read_for((struct gpu_demand){0});
    assert_int_equal(holders(), 0);
    read_for(busy);
    read_for((struct gpu_demand){.job_running = true, .faulty = true});
    assert_int_equal(holders(), 0);
}

TEST(a_faulty_gpu_is_left_alone_between_readings)
{
    const struct gpu_demand faulty = {.faulty = true};
    start("");
    int64_t now = clock_steady();
    read_for(faulty);
    assert_false(request_at(faulty, now + 7 * INTERVAL));
    assert_true(request_at(faulty, clock_steady() + MINUTE));
    await_change();
    read_for((struct gpu_demand){.faulty = true, .urgent = true});
}

/* Waits until the helper is in a call that hangs, and returns its pid. */
static pid_t hang_in(const char *function, const char *prefix)
{
    drive(format("%shang %s", prefix, function));
    for (int64_t end = clock_steady() + PATIENCE;; restart_reader()) {
        assert_true(clock_steady() < end);
        request_at(busy, clock_steady());
        while (!gpu_reader_poll(reader, 0, clock_steady()))
            usleep(1000);
        if (text_equal(facts->overdue.function, function))
            return facts->overdue.helper;
    }
}

TEST(a_stuck_helper_is_reported_and_never_joined_by_a_second)
{
    start("");
    pid_t helper = hang_in("nvmlDeviceGetTemperature", "1.");
    struct check_state history = {.gpus = facts};
    const struct check_result *result = look_again("gpu-driver", &history, clock_steady());
    assert_verdict(result, "fail gpu.unresponsive/node");
    assert_contains(result->findings.at[0].summary, "GPU 1 (0000:19:00.0, GPU-5fd4");
    assert_contains(result->findings.at[0].summary, "nvmlDeviceGetTemperature");
    check_state_free(&history);
    assert_false(request_at(idle, clock_steady() + DAY));

    for (int run = 0; run < 3; run++) {
        restart_reader();
        gpu_reader_read_once(reader, root, false, 0);
        assert_int_equal(facts->driver, GPU_DRIVER_UNRESPONSIVE);
        assert_int_equal(facts->overdue.helper, helper);
    }
    assert_int_equal(waitpid(helper, NULL, WNOHANG), 0);

    drive("");
    await_change();
    assert_int_equal(facts->driver, GPU_DRIVER_OK);
    int status = -1;
    assert_int_equal(waitpid(helper, &status, 0), helper);
    assert_int_equal(status, 0);
}

TEST(a_driver_that_still_initializes_is_no_fault_and_holds_no_one_for_long)
{
    start("");
    hang_in("nvmlInit_v2", "");
    restart_reader();
    gpu_reader_read_once(reader, root, false, 100);
    assert_true(facts->driver == GPU_DRIVER_STARTING ||
                clock_steady() - facts->overdue.since >= 24 * 100);
    drive("");
    await_change();
    assert_int_equal(facts->driver, GPU_DRIVER_OK);
}

/* The rules for timeouts, on a made-up /proc. The timeout is 5 s, and the call began at 1 s. */

static struct gpu_facts last, next;
static struct call_watch watch;

static bool job_running;

static void write_helper(int cpu_seconds)
{
    scratch_write("proc/200/stat", format("200 (a) D 1 1 1 0 0 0 0 0 0 0 0 %ld 0 0 20 0 1 0 5",
                                          cpu_seconds * sysconf(_SC_CLK_TCK)));
}

static void start_watch(int persistence)
{
    start_without_gpus();
    watch = (struct call_watch){0};
    job_running = false;
    gpu_facts_clear(&last);
    for (int i = 0; i < 2; i++)
        gpu_facts_add(&last, GPU_NVIDIA)->persistence = persistence;
    write_helper(0);
}

static bool is_overdue_after(int seconds, bool attaching)
{
    struct gpu_call call = {.since = SECOND, .helper = 200, .attaching = attaching};
    return gpu_call_is_overdue(&watch, &call, &last, job_running, root, 5 * SECOND,
                               (1 + seconds) * SECOND);
}

TEST(a_call_to_an_idle_driver_is_overdue_after_four_seconds)
{
    for (int attaching = 0; attaching < 2; attaching++) {
        start_watch(1);
        assert_false(is_overdue_after(2, attaching));
        assert_false(is_overdue_after(3, attaching));
        assert_true(is_overdue_after(4, attaching));
    }
}

TEST(a_slow_start_without_persistence_mode_has_two_minutes)
{
    start_watch(0);
    assert_false(is_overdue_after(119, true));
    assert_true(is_overdue_after(120, true));
    assert_true(is_overdue_after(5, false));
}

TEST(a_driver_that_is_busy_has_a_minute)
{
    enum { JOB, PROCESS, INITIALIZATION, LOGIN, REASONS };
    for (int reason = 0; reason < REASONS; reason++) {
        start_watch(1);
        assert_false(is_overdue_after(2, true));
        job_running = reason == JOB;
        last.at[1].processes.count = reason == PROCESS;
        if (reason == LOGIN)
            fake_process((struct fake_process){.pid = 100, .uid = USER_ID, .name = "bash"});
        write_helper(reason == INITIALIZATION ? 2 : 0);
        assert_false(is_overdue_after(3, true));
        assert_false(is_overdue_after(59, true));
        assert_true(is_overdue_after(60, true));
    }
}

/* The states of the GPUs once a reading that lists `listed` of them has been completed. */
static const char *complete(int listed, bool confined, int excluded)
{
    struct gpu_bus bus = {0};
    gpu_bus_refresh(&bus, root, false);
    gpu_facts_clear(&next);
    next.driver = GPU_DRIVER_OK;
    next.confined = confined;
    next.excluded = excluded;
    for (int i = 0; i < listed; i++)
        text_set(gpu_facts_add(&next, GPU_NVIDIA)->pci, format("0000:%x:00.0", 0x18 + i));
    gpu_bus_complete(&bus, &last, &next);
    const char letters[] = {[GPU_PRESENT] = 'P', [GPU_LOST] = 'L', [GPU_UNLISTED] = 'U'};
    const char *states = "";
    array_each (gpu, &next)
        states = format("%s%c", states, letters[gpu->state]);
    return states;
}

TEST(a_gpu_that_the_driver_leaves_out_is_added_unless_that_is_meant)
{
    start("");
    gpu_facts_clear(&last);
    add_device("0000:01:00.0", "0x030000\n", NULL);
    add_device("0000:02:00.0", "0x030200\n", "vfio-pci");
    assert_string_equal(complete(1, false, 0), "PU");
    assert_string_equal(complete(1, true, 0), "P");
    assert_string_equal(complete(1, false, 1), "P");
    assert_string_equal(complete(2, false, 0), "PP");
    gpu_facts_copy(&last, &next);
    scratch_remove("sys/bus/pci/devices/0000:19:00.0/vendor");
    assert_string_equal(complete(1, false, 0), "PL");
    assert_string_equal(next.at[1].pci, "0000:19:00.0");
}

__attribute__((destructor)) static void end_reader(void)
{
    gpu_reader_free(reader);
}
