/* What a job is told of its node's failure, and of its GPUs' faults. */
#include <signal.h>

#include "health/gpu_finding.h"
#include "hub/hang/node_blame.h"
#include "hub/policy/confirmed_faults.h"
#include "job/gpu_fault.h"
#include "job/node_failure.h"
#include "job/verdict.h"
#include "simulation.h"

#define BEGAN 1000000
#define XID_79 "the kernel logged \"NVRM: Xid (PCI:0000:3B:00): 79, GPU has fallen off the bus.\""

static struct findings faults, none, found;
static struct step_reports reports;

static void begin(const char *gpus)
{
    findings_free(&faults);
    step_reports_free(&reports);
    for (int i = 0; i < 2; i++) {
        struct step_report *report = array_push(&reports);
        *report = (struct step_report){
            .step = {.job = 1, .node_index = i, .node_count = 2, .task_count = 2, .started = BEGAN},
            .launch = LAUNCH_CLEAN};
        text_replace(&report->step.gpus, gpus);
        text_set(report->node, format("n%d", i + 1));
        *array_push(&report->tasks) = (struct task){.rank = i};
    }
}

static struct finding *fail_gpu(int index, const char *code, enum gpu_repair repair)
{
    static struct gpu gpu;
    gpu.index = index;
    text_set(gpu.pci, format("0000:%d0:00.0", index));
    struct finding *fault = gpu_finding_add(&faults, &gpu, code, SEVERITY_FAIL, repair, "fails");
    finding_set_number(fault, "age", SECOND);
    return fault;
}

static size_t selected(const struct findings *at_launch, const char *gpus)
{
    findings_free(&found);
    gpu_faults_select(&faults, at_launch, gpus, &found);
    return found.count;
}

static const char *at_launch(const char *gpus)
{
    findings_free(&found);
    gpu_faults_judge_launch(&faults, gpus, &found);
    return found.count ? severity_names[found.at->severity] : "";
}

static struct node_facts no_facts(void *context, const char *name)
{
    (void)context, (void)name;
    return (struct node_facts){0};
}

TEST(test_only_a_gpu_that_the_step_may_hold_explains_its_failure)
{
    begin(NULL);
    fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    assert_int_equal(selected(&none, "2,3"), 1);
    assert_int_equal(selected(&none, NULL), 1);
    assert_int_equal(selected(&none, "nonsense"), 1);
    assert_int_equal(selected(&none, "0,1"), 0);
    assert_int_equal(selected(&none, STEP_NO_GPUS), 0);
}

TEST(test_slurms_numbers_may_follow_the_device_files_and_not_the_driver)
{
    auto_free struct gpu_facts *facts = xcalloc(1, sizeof *facts);
    for (int i = 0; i < 4; i++) {
        struct gpu *gpu = gpu_facts_add(facts, GPU_NVIDIA);
        gpu->index = i;
        gpu->minor = i ^ 2;
    }
    struct ranges zero = {&(struct range){0, 0}, 1}, two = {&(struct range){2, 2}, 1};
    struct ranges all = {&(struct range){0, 3}, 1}, unseen = {0};
    const struct {
        const struct ranges *numbers, *own;
        const char *holds; /* for each GPU: no, maybe or yes */
    } cases[] = {{&zero, &unseen, "mnmn"},
                 {&zero, &zero, "ynnn"},
                 {&zero, &two, "nnyn"},
                 {&zero, &all, "mmmm"},
                 {&all, &unseen, "yyyy"}};
    begin(NULL);
    for (int i = 0; i < 4; i++)
        fail_gpu(i, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    for (size_t i = 0; i < COUNT(cases); i++) {
        auto_free char *gpus = gpu_fault_list_gpus(facts, cases[i].numbers, cases[i].own);
        for (int gpu = 0; gpu < 4; gpu++)
            assert_int_equal("nmy"[gpu_fault_holding(&faults.at[gpu], gpus)], cases[i].holds[gpu]);
    }
}

TEST(test_an_old_fault_explains_a_failure_only_if_a_held_gpu_is_unusable)
{
    begin(NULL);
    fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    fail_gpu(2, CODE_GPU_ECC, GPU_REPAIR_RESET);
    fail_gpu(1, CODE_GPU_SLOWDOWN, GPU_REPAIR_NONE);
    assert_int_equal(selected(&faults, "3"), 1);
    assert_int_equal(selected(&faults, NULL), 0);
    assert_int_equal(selected(&faults, "2"), 0);
    assert_int_equal(selected(&none, "2"), 1);
    assert_int_equal(selected(&none, "1"), 0);
}

TEST(test_an_xid_is_tied_to_its_gpu_and_an_applications_explains_nothing)
{
    auto_free struct gpu_facts *facts = xcalloc(1, sizeof *facts);
    struct gpu *gpu = gpu_facts_add(facts, GPU_NVIDIA);
    gpu->index = 5;
    text_set(gpu->pci, "0000:3b:00.0");
    begin(NULL);
    findings_add(&faults, CODE_KERNEL_GPU_FAULT, SEVERITY_INFO, BLAME_JOB, "Xid 13");
    assert_int_equal(selected(&none, "5"), 0);
    findings_add(&faults, CODE_HARDWARE_GPU, SEVERITY_FAIL, BLAME_NODE, XID_79);
    gpu_faults_set_index(&faults, facts);
    assert_int_equal(selected(&none, "5"), 1);
    assert_int_equal(selected(&none, "4"), 0);
}

TEST(test_a_launch_fails_only_onto_a_gpu_that_it_holds_and_cannot_use)
{
    begin(NULL);
    fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    fail_gpu(1, CODE_GPU_SLOWDOWN, GPU_REPAIR_NONE);
    assert_string_equal(at_launch("3"), "fail");
    assert_contains(found.at->summary, "GPU 3 ");
    assert_string_equal(at_launch("1"), "warn");
    assert_string_equal(at_launch(NULL), "warn");
    assert_string_equal(at_launch("0"), "");
    assert_string_equal(at_launch(STEP_NO_GPUS), "");
}

static const char *crash_blame(int status)
{
    reports.at[0].tasks.at[0] = (struct task){.status = status, .ended = BEGAN + MINUTE};
    gpu_faults_select(&faults, &none, reports.at[1].step.gpus, &reports.at[1].faults);
    findings_free(&found);
    verdict_build(&reports, &none, &(struct node_lookup){no_facts}, &found);
    return blame_names[found.at->blame];
}

TEST(test_a_failed_gpu_explains_a_peers_abort_but_not_its_segfault)
{
    begin("3");
    assert_string_equal(crash_blame(SIGABRT), "job");
    fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    assert_string_equal(crash_blame(SIGABRT), "node");
    assert_contains(found.at->advice, "--exclude=n2");
    assert_contains(findings_find(&found, CODE_GPU_LOST)->summary, "GPU 3 ");
    assert_string_equal(crash_blame(SIGSEGV), "job");
}

static const char *hang_blame(const char *code, const char *culprits, int64_t age)
{
    struct hang_verdict verdict = {.age = age};
    finding_set_nodes(findings_add(&verdict.findings, code, SEVERITY_INFO, BLAME_JOB, "waits"),
                      culprits);
    hang_blame_nodes(&(struct world){0}, &reports, MINUTE, &(struct node_lookup){no_facts},
                     &verdict);
    findings_free(&found);
    found = verdict.findings;
    return blame_names[found.at->blame];
}

TEST(test_a_hang_is_blamed_on_a_culprits_failed_gpu_but_a_deadlock_is_not)
{
    begin("3");
    assert_string_equal(hang_blame(CODE_HANG_STALLED, "n2", HOUR), "job");
    fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    gpu_faults_select(&faults, &none, "3", &reports.at[1].faults);
    assert_string_equal(hang_blame(CODE_HANG_WAITING, "n2", HOUR), "node");
    assert_contains(found.at->advice, "On n2, GPU 3 ");
    assert_string_equal(hang_blame(CODE_HANG_STALLED, NULL, HOUR), "node");
    assert_string_equal(hang_blame(CODE_HANG_DEAD_RANK, "n2", SECOND), "node");
    assert_string_equal(hang_blame(CODE_HANG_WAITING, "n2", SECOND), "job");
    assert_string_equal(hang_blame(CODE_HANG_STALLED, "n1", HOUR), "job");
    assert_string_equal(hang_blame(CODE_HANG_DEADLOCK, "n2", HOUR), "job");
}

TEST(test_a_step_gets_one_notice_and_preferably_of_its_own_gpu)
{
    begin("3");
    fail_gpu(1, CODE_GPU_ECC, GPU_REPAIR_RESET);
    assert_false(node_failure_notify(reports.at, &faults, BEGAN)); /* it began after the fault */
    assert_true(node_failure_notify(reports.at, &faults, BEGAN + MINUTE));
    assert_contains(reports.at[0].findings.at->advice, "does not hold that GPU");
    fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    assert_false(node_failure_notify(reports.at, &faults, BEGAN + MINUTE));
    assert_true(node_failure_notify(&reports.at[1], &faults, BEGAN + MINUTE));
    assert_string_equal(reports.at[1].findings.at->code, CODE_GPU_LOST);
    assert_true(node_failure_is_notice(reports.at[1].findings.at));
}

TEST(test_a_step_that_has_ended_was_hit_only_by_the_cause_of_its_end)
{
    begin("3");
    fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT);
    reports.at->tasks.at[0] = (struct task){.status = SIGABRT, .ended = BEGAN + MINUTE};
    assert_false(node_failure_notify(reports.at, &faults, BEGAN + MINUTE));
    reports.at->ended = BEGAN + MINUTE;
    assert_false(node_failure_notify(reports.at, &faults, BEGAN + MINUTE));
    gpu_faults_select(&faults, &none, "3", &reports.at->faults);
    assert_true(node_failure_notify(reports.at, &faults, BEGAN + MINUTE));
}

TEST(test_a_batch_step_is_told_of_another_node_and_later_of_its_own)
{
    begin("0");
    finding_set_nodes(fail_gpu(3, CODE_GPU_LOST, GPU_REPAIR_REBOOT), "n7");
    assert_false(node_failure_notify_of_peer(reports.at, &faults, BEGAN));
    assert_true(node_failure_notify_of_peer(reports.at, &faults, BEGAN + MINUTE));
    assert_false(node_failure_notify_of_peer(reports.at, &faults, BEGAN + MINUTE));
    assert_string_equal(node_failure_place(reports.at, reports.at->findings.at), "n7");
    assert_null(finding_evidence(reports.at->findings.at, "gpu_held")); /* "0" is of n1's GPUs */
    assert_true(node_failure_notify(reports.at, &faults, BEGAN + MINUTE));
    assert_string_equal(node_failure_place(reports.at, reports.at->findings.at), "n1");

    text_replace(&reports.at[1].step.gpus, STEP_NO_GPUS);
    assert_true(node_failure_notify_of_peer(&reports.at[1], &faults, BEGAN + MINUTE));
    assert_non_null(finding_evidence(reports.at[1].findings.at, "gpu_held"));
}

static size_t module_faults(const char *node)
{
    struct quorum quorum = {&sim.cluster, &config, sim.now};
    findings_free(&found);
    confirmed_module_fault(&quorum, &sim.plan.blames, sim_node(node), &found);
    quorum_free(&quorum);
    return found.count;
}

TEST(test_a_healthy_node_tells_its_jobs_only_if_its_module_fails_as_one)
{
    for (int mode = 0; mode < 2; mode++) {
        sim_start(16, 4);
        config.drain = mode ? DRAIN_ON : DRAIN_OFF;
        sim_fail("n[1-2],n5", LINK);
        sim_settle();
        assert_int_equal(module_faults("n3"), 1);
        assert_contains(found.at->summary, "module m1 fails as one");
        assert_int_equal(module_faults("n6"), 0);
    }
}

static size_t confirmed(const char *node)
{
    struct quorum quorum = {&sim.cluster, &config, sim.now};
    findings_free(&found);
    confirmed_faults(&quorum, &sim.plan.blames, sim_node(node), &found);
    quorum_free(&quorum);
    return found.count;
}

TEST(test_jobs_are_told_in_every_drain_mode_but_not_of_warnings_or_site_faults)
{
    static const int modes[] = {DRAIN_ON, DRAIN_DRY_RUN, DRAIN_OFF};
    for (size_t i = 0; i < COUNT(modes); i++) {
        sim_start(16, 4);
        config.drain = modes[i];
        sim_fail("n1", CODE_GPU_LOST);
        sim_report("n2", CODE_GPU_PCIE, SEVERITY_WARN, BLAME_NODE, NULL);
        sim_fail("n[5-16]", CODE_GPU_DRIVER);
        assert_int_equal(confirmed("n5"), 0);
        sim_settle();
        assert_int_equal(confirmed("n1"), 1);
        assert_int_equal(confirmed("n2"), 0);
        assert_int_equal(confirmed("n5"), 0);
    }
}

/* The GPU is number 3. */
static size_t reboots(const char *code, enum gpu_repair repair, int xid_gpu)
{
    sim_start(16, 4);
    config.reboot = true;
    begin(NULL);
    fail_gpu(3, code, repair);
    finding_set_number(findings_add(&faults, CODE_HARDWARE_GPU, SEVERITY_FAIL, BLAME_NODE, XID_79),
                       "gpu", xid_gpu);
    node_set_findings(sim_node("n1"), &faults, sim.now);
    sim_run(10 * MINUTE);
    return sim.done[VERB_REBOOT];
}

TEST(test_a_node_is_rebooted_for_the_gpu_faults_that_a_reboot_mends)
{
    assert_int_equal(reboots(CODE_GPU_LOST, GPU_REPAIR_REBOOT, 3), 1);
    assert_int_equal(reboots(CODE_GPU_REMAP, GPU_REPAIR_RESET, 3), 1);
    assert_int_equal(reboots(CODE_GPU_REMAP, GPU_REPAIR_REPLACE, 3), 0);
    assert_int_equal(reboots(CODE_GPU_SLOWDOWN, GPU_REPAIR_NONE, 3), 0);
    assert_int_equal(reboots(CODE_GPU_LOST, GPU_REPAIR_REBOOT, 4), 0);
}
