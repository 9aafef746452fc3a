/* What a node takes as the cause of a slow rank, on fixture trees, and what it does not. */
#include <fcntl.h>

#include "node/causes/cause_history.h"
#include "node/causes/cause_rules.h"
#include "procfs/stat.h"
#include "support.h"

#define RANK 100
#define JOB 7
#define OWNER 1000
#define CPU "sys/devices/system/cpu/cpu3/"

/* A thread that keeps these rates. Shares are in percent. */
struct fake_thread {
    int pid, tid, cpu, running, delayed, uid;
    const char *name;
    bool blocked, in_job, kernel;
    int major_faults, swapped_kb;
};

static struct fixture {
    struct fake_thread threads[3];
    bool overheats;
    int64_t now;
    struct cause_subject subject;
    struct findings health;
    struct slow_causes causes;
} node;
static struct gpu_facts gpus;

static void write_thread(const struct fake_thread *thread)
{
    const char *folder =
        format("proc/%d/task/%d", thread->pid, thread->tid ? thread->tid : thread->pid);
    scratch_write(format("%s/schedstat", folder),
                  format("%lld %lld 5\n", (long long)node.now * thread->running * 10000,
                         (long long)node.now * thread->delayed * 10000));
    scratch_write(
        format("%s/stat", folder),
        format("%d (%s) %c 1 1 1 0 -1 %d 0 0 %lld 0 0 0 0 0 20 0 1 0 9 0 0 0 0 0 0 0 0 0 0 "
               "0 0 0 0 0 17 %d 0 0 0\n",
               thread->pid, text_or(thread->name, "solver"), thread->blocked ? 'D' : 'R',
               thread->kernel ? PF_KTHREAD : 0,
               (long long)(node.now * thread->major_faults / SECOND), thread->cpu));
    scratch_write(format("proc/%d/status", thread->pid),
                  format("Uid:\t%d\t0\t0\t0\nVmSwap:\t%d kB\n", thread->uid, thread->swapped_kb));
}

static int64_t advance(int64_t milliseconds)
{
    node.now += milliseconds;
    for (size_t i = 0; i < COUNT(node.threads) && node.threads[i].pid; i++)
        write_thread(&node.threads[i]);
    scratch_write(CPU "thermal_throttle/core_throttle_count",
                  format("%lld\n", node.overheats ? (long long)node.now : 500));
    return node.now;
}

static void start(int running, int delayed)
{
    findings_free(&node.health);
    slow_causes_free(&node.causes);
    gpu_facts_clear(&gpus);
    node = (struct fixture){.threads = {{RANK, 0, 3, running, delayed, OWNER, .in_job = true}},
                            .now = HOUR,
                            .subject = {RANK, 5, "world", JOB, OWNER, 1000, 100, true}};
}

/* "KIND outside|own PERCENT: TEXT" of the one cause, or "" if there is none. */
static const char *judged(void)
{
    CLEANUP(cause_facts_free) struct cause_facts facts = {0};
    advance(0);
    auto_close int root = open(scratch(""), O_RDONLY), proc = open(scratch("proc"), O_RDONLY);
    array_push(&facts.ranks)->pid = RANK;
    cause_facts_gather(&facts, proc, root, advance);
    array_each (busy, &facts.busy)
        for (size_t i = 0; i < COUNT(node.threads); i++)
            if (node.threads[i].pid == busy->pid && node.threads[i].in_job)
                busy->job = JOB;
    slow_causes_free(&node.causes);
    cause_rules_judge(&(struct cause_node){&facts, &node.health, &gpus}, &node.subject,
                      &node.causes);
    if (!node.causes.count)
        return "";
    const struct slow_cause *cause = node.causes.at;
    assert_int_equal(node.causes.count, 1);
    assert_string_equal(ranges_label(&cause->ranks).text, "5");
    return format("%s %s %d: %s", slow_cause_names[cause->kind], cause->outside ? "outside" : "own",
                  (int)cause->percent, cause->text);
}

static struct fake_thread *compete(int uid)
{
    start(50, 50);
    node.threads[1] = (struct fake_thread){200, 0, 3, 50, 50, uid, "secret"};
    return &node.threads[1];
}

static struct finding *fault(const char *code)
{
    return findings_add(&node.health, code, SEVERITY_WARN, BLAME_NODE, "it is bad");
}

TEST(a_competitor_is_named_unless_it_is_another_users)
{
    compete(OWNER);
    assert_string_equal(judged(), "competitor outside 50: your process secret (pid 200), which is "
                                  "not part of this job, takes 50% of CPU 3");
    compete(0);
    assert_contains(judged(), "the system process secret (pid 200)");
    assert_false(node.causes.at[0].by_user);
    compete(OWNER + 1);
    assert_string_equal(judged(),
                        "competitor outside 50: another user's process takes 50% of CPU 3");
    assert_true(node.causes.at[0].by_user);
}

TEST(a_rank_that_more_than_the_competitor_delays_is_oversubscribed)
{
    compete(0);
    assert_contains(judged(), "competitor");
    assert_false(node.causes.at[0].oversubscribed);
    compete(0);
    node.threads[2] = (struct fake_thread){300, 0, 3, 10, 50, OWNER, .in_job = true};
    assert_contains(judged(), "competitor");
    assert_true(node.causes.at[0].oversubscribed);
    compete(0)->running = 33; /* the third process is in another PID namespace */
    node.threads[0].delayed = 67;
    assert_contains(judged(), "competitor");
    assert_true(node.causes.at[0].oversubscribed);
}

TEST(a_competitor_of_any_thread_counts)
{
    compete(0)->cpu = 4;
    node.threads[0].delayed = 0;
    node.threads[2] = (struct fake_thread){RANK, RANK + 1, 4, 50, 50, OWNER, .in_job = true};
    assert_contains(judged(), "takes 50% of CPU 4");
}

TEST(a_delay_without_an_outside_process_on_the_cpu_is_no_cause)
{
    start(50, 50); /* as under a CPU quota, or beside a process in another PID namespace */
    assert_string_equal(judged(), "");
    compete(OWNER)->in_job = true;
    assert_string_equal(judged(), "");
    compete(0)->cpu = 2;
    assert_string_equal(judged(), "");
    compete(0)->kernel = true;
    assert_string_equal(judged(), "");
    compete(0)->running = 3; /* at nice 19 */
    assert_string_equal(judged(), "");
    compete(0); /* it runs while the rank sleeps */
    node.threads[0].delayed = 1;
    assert_string_equal(judged(), "");
}

TEST(throttling_counts_while_it_lowers_the_clock)
{
    start(100, 0);
    assert_string_equal(judged(), "");
    node.overheats = true;
    assert_contains(judged(), "throttling outside 0");
    scratch_write(CPU "cpufreq/base_frequency", "2000000\n");
    scratch_write(CPU "cpufreq/scaling_cur_freq", "1500000\n");
    assert_string_equal(judged(), "throttling outside 25: CPU 3 is throttled for overheating");
    scratch_write(CPU "cpufreq/scaling_cur_freq", "2400000\n");
    assert_string_equal(judged(), "");
}

TEST(a_low_clock_counts_on_a_busy_cpu)
{
    start(100, 0);
    scratch_write(CPU "cpufreq/cpuinfo_max_freq", "4000000\n");
    scratch_write(CPU "cpufreq/scaling_cur_freq", "2000000\n");
    assert_string_equal(judged(), ""); /* without turbo */
    scratch_write(CPU "cpufreq/base_frequency", "2000000\n");
    scratch_write(CPU "cpufreq/scaling_cur_freq", "800000\n");
    assert_string_equal(judged(), "low-clock outside 60: CPU 3 runs at 800 of its 2000 MHz");
    node.subject.chose_frequency = true;
    assert_contains(judged(), "low-clock own");
    start(20, 0);
    assert_string_equal(judged(), "");
}

TEST(swapping_is_the_nodes_only_if_the_job_is_within_its_memory)
{
    start(100, 0);
    node.threads[0].swapped_kb = 1 << 20;
    assert_string_equal(judged(), ""); /* pages that it does not use */
    node.threads[0].running = 10;
    node.threads[0].blocked = true;
    node.threads[0].major_faults = 300;
    assert_contains(judged(), "swap outside 100");
    node.subject.memory_used = 1100;
    assert_contains(judged(), "swap own");
    node.threads[0].swapped_kb = 0; /* it reads a mapped file */
    assert_contains(judged(), "io-wait own");
}

TEST(io_wait_is_the_nodes_only_with_a_storage_fault)
{
    start(10, 0);
    fault(CODE_HARDWARE_DISK);
    assert_string_equal(judged(), "");
    node.threads[0].blocked = true;
    assert_string_equal(judged(),
                        "io-wait outside 100: 100% of the time goes to I/O wait, and it is bad");
    findings_free(&node.health);
    fault(CODE_FS_FULL);
    assert_contains(judged(), "io-wait own");
}

TEST(a_degraded_link_counts_if_the_job_can_use_it)
{
    start(100, 0);
    struct finding *link = fault(CODE_FABRIC_LINK);
    assert_string_equal(judged(), ""); /* it is down */
    finding_set_number(link, "rate_mbps", 25000);
    assert_string_equal(judged(), "link outside 0: it is bad");
    node.subject.has_remote_peers = false;
    assert_string_equal(judged(), "");
}

TEST(a_slowed_gpu_counts_for_the_rank_that_uses_it)
{
    start(100, 0);
    struct gpu *gpu = gpu_facts_add(&gpus, GPU_NVIDIA);
    text_set(gpu->pci, "0000:3b:00.0");
    gpu->processes.count = 1;
    gpu->processes.at[0].pid = RANK + 50;
    gpu->clock_mhz = 1000;
    gpu->max_clock_mhz = 2000;
    gpu->clock_reasons = GPU_CLOCK_HW_THERMAL;
    assert_string_equal(judged(), "");
    gpu->processes.at[0].pid = RANK;
    assert_contains(judged(), "gpu outside 50");
    gpu->clock_reasons = GPU_CLOCK_POWER_CAP;
    finding_set_text(fault(CODE_GPU_PCIE), "pci", "0000:4b:00.0");
    assert_string_equal(judged(), "");
    finding_set_text(fault(CODE_GPU_PCIE), "pci", gpu->pci);
    assert_string_equal(judged(), "gpu outside 0: it is bad");
}

TEST(a_cause_is_reported_once_it_lasts_and_ends_when_missed_twice)
{
    CLEANUP(slow_causes_free) struct slow_causes reported = {0}, previous = {0};
    const char *seen = "x.x.xxx.x..", *expected = ".....xxxxx.";
    for (int64_t i = 0; seen[i]; i++) {
        struct slow_causes latest = {0};
        if (seen[i] == 'x')
            array_push(&latest)->outside = true;
        cause_history_update(&reported, &previous, &latest, HOUR + i * 5 * SECOND);
        assert_int_equal(slow_causes_outside(&reported), expected[i] == 'x');
    }
    assert_int_equal(reported.count, 1);
    assert_int_equal(reported.at[0].until - reported.at[0].since, 30 * SECOND);
}
