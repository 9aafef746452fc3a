/* When a nested srun is blocked by the steps that it runs in, and when it only queues. */
#include "base/text.h"
#include "launch/blocked.h"
#include "launch/waiters.h"
#include "support.h"

/* Two nodes, each with 4 CPUs, 1 GB and 2 GPUs. */
#define JOB_WITH(cpu_ids)                                                                          \
    "JobId=7 JobName=wrap\n   NodeList=n[1-2]\n"                                                   \
    "   TRES=cpu=8,mem=2G,node=2,billing=8,gres/gpu=4\n"                                           \
    "     Nodes=n[1-2] CPU_IDs=" cpu_ids " Mem=1024 GRES=gpu:a100:2(IDX:0,2)\n"
#define JOB JOB_WITH("0-3")
#define STEP_OF(id, state, nodes, tres, srun)                                                      \
    "StepId=" id " UserId=1 StartTime=x\n   State=" state " Partition=all NodeList=" nodes         \
    "\n   Nodes=1 CPUs=1 Tasks=1 Name=a\n   TRES=" tres "\n   SrunHost:Pid=" srun "\n\n"
#define STEP(id, nodes, tres) STEP_OF("7." id, "RUNNING", nodes, tres, "n1:1")
#define BATCH STEP("batch", "n1", "cpu=4,mem=1G")
#define PENDING STEP_OF("7.TBD", "PENDING", "n[1-2]", "(null)", "n1:99")
#define SIBLING STEP("5", "n2", "cpu=1")
#define ASKS(...) ((struct step_request){__VA_ARGS__})

static struct blockage judge_job(const char *job, const char *steps, const char *lineage,
                                 struct step_request request, enum blocked_state before)
{
    struct job_view view = {0};
    struct ancestors ancestors = {0};
    request.srun = "n1:99";
    request.tasks = max64(request.tasks, 1);
    request.cpus_per_task = max64(request.cpus_per_task, 1);
    job_view_read_job(&view, 7, job);
    job_view_read_steps(&view, steps);
    ancestors_parse(&ancestors, lineage);
    struct blockage blockage = blocked_judge(&view, &ancestors, &request, before);
    job_view_free(&view);
    free(ancestors.at);
    return blockage;
}

/* What the request is found to lack while a sibling runs, or "nothing". */
static const char *lacks(const char *steps, const char *lineage, struct step_request request)
{
    struct blockage blockage =
        judge_job(JOB, format(BATCH PENDING SIBLING "%s", steps), lineage, request, BLOCKED_LIKELY);
    return blockage.state == BLOCKED_NO ? "nothing" : blockage.resource;
}

TEST(cpus_that_the_parent_holds_block_and_those_of_a_sibling_do_not)
{
    const char *parent = STEP("0", "n[1-2]", "cpu=6");
    assert_string_equal(lacks(parent, "0s", ASKS(.tasks = 3)), "CPUs");
    assert_string_equal(lacks(parent, "0s", ASKS(.cpus_per_task = 3)), "CPUs");
    assert_string_equal(lacks(parent, "0s", ASKS(.tasks = 2)), "nothing");
    assert_string_equal(lacks(parent, "0s", ASKS(.cpus_per_task = 2)), "nothing");
}

TEST(a_step_without_exact_needs_nodes_that_no_ancestor_uses)
{
    const char *parent = STEP("0", "n1", "cpu=1");
    assert_string_equal(lacks(parent, "0s", ASKS(.tasks = 2, .nodes = 2, .whole = true)), "CPUs");
    assert_string_equal(lacks(parent, "0s", ASKS(.tasks = 2, .nodes = 2)), "nothing");
    assert_string_equal(lacks(parent, "0s", ASKS(.tasks = 1, .nodes = 2, .whole = true)),
                        "nothing");
}

TEST(the_nodes_that_are_asked_for_or_excluded_count)
{
    const char *parent = STEP("0", "n1", "cpu=4");
    assert_string_equal(lacks(parent, "0s", ASKS(.nodelist = "n1")), "CPUs");
    assert_string_equal(lacks(parent, "0s", ASKS(.exclude = "n2")), "CPUs");
    assert_string_equal(lacks(parent, "0s", ASKS(.nodelist = "n2", .tasks = 2, .nodes = 2)),
                        "nothing");
    assert_string_equal(lacks(parent, "0s", ASKS(.exclude = "n1", .tasks = 2, .nodes = 2)),
                        "nothing");
}

TEST(memory_blocks_only_if_the_parent_asked_for_it)
{
    const char *parent = STEP("0", "n[1-2]", "cpu=2,mem=1.50G");
    assert_string_equal(lacks(parent, "0sm", ASKS(.memory_per_node = 600 * MB)), "memory");
    assert_string_equal(lacks(parent, "0sm", ASKS(.tasks = 3, .memory_per_cpu = 200 * MB)),
                        "memory");
    assert_string_equal(lacks(parent, "0sm", ASKS(.memory_per_node = 256 * MB)), "nothing");
    assert_string_equal(lacks(parent, "0s", ASKS(.memory_per_node = 600 * MB)), "nothing");
}

TEST(gpus_block_whether_asked_for_or_inherited_from_the_job)
{
    const char *parent = STEP("0", "n[1-2]", "cpu=2,gres/gpu=4,gres/gpu:a100=4");
    assert_string_equal(lacks(parent, "0s", ASKS(.gpus_per_node = 1)), "GPUs");
    assert_string_equal(lacks(parent, "0s", ASKS(.gpus_per_node = 0)), "nothing");
    assert_string_equal(lacks(STEP("0", "n1", "cpu=1,gres/gpu=2"), "0s", ASKS(.gpus_per_node = 2)),
                        "nothing");
    assert_string_equal(judge_job(JOB "   TresPerNode=gres/gpu:2\n", parent, "0s",
                                  ASKS(.gpus_per_node = -1), BLOCKED_NO)
                            .resource,
                        "GPUs");
    assert_int_equal(gres_count_gpus("gres:gpu:2,gpumem:9,nic:3,gpu:v100,gpu:a100:4(IDX:0,2-4)"),
                     7);
}

TEST(a_grandparent_blocks_through_a_parent_that_overlaps)
{
    const char *steps = STEP("0", "n[1-2]", "cpu=8") STEP("1", "n1", "cpu=4");
    struct blockage blockage = judge_job(JOB, steps, "1so,0s,", ASKS(), BLOCKED_NO);
    assert_int_equal(blockage.state, BLOCKED_YES);
    assert_int_equal(blockage.holder, 0);
    assert_string_equal(lacks(steps, "1so,0so", ASKS()), "nothing");
    /* Step 0 need not wait for a parent that it started in the background. */
    assert_string_equal(lacks(steps, "1sob,0s", ASKS()), "nothing");
}

TEST(any_other_resource_blocks_if_only_ancestors_run_in_two_views)
{
    const char *alone = BATCH PENDING STEP("0", "n1", "cpu=1");
    assert_int_equal(judge_job(JOB, alone, "0s", ASKS(), BLOCKED_NO).state, BLOCKED_LIKELY);
    assert_int_equal(judge_job(JOB, alone, "0s", ASKS(), BLOCKED_LIKELY).state, BLOCKED_YES);
    assert_int_equal(judge_job(JOB, alone, "0so", ASKS(), BLOCKED_LIKELY).state, BLOCKED_NO);
    assert_int_equal(
        judge_job(JOB, alone, "0s", ASKS(.reserves_ports = true), BLOCKED_LIKELY).state,
        BLOCKED_NO);
    const char *in_22_05 =
        STEP_OF("7.TDB", "PENDING", "n1", "(null)", "n1:99") STEP("0", "n1", "cpu=1");
    assert_int_equal(judge_job(JOB, in_22_05, "0s", ASKS(), BLOCKED_LIKELY).state, BLOCKED_YES);
    /* Slurm has no pending step of this srun: it waits for something else. */
    assert_int_equal(judge_job(JOB, STEP("0", "n1", "cpu=1"), "0s", ASKS(), BLOCKED_LIKELY).state,
                     BLOCKED_NO);
}

TEST(a_step_that_exists_or_whose_parent_has_ended_is_not_blocked)
{
    const char *created = STEP("0", "n[1-2]", "cpu=8") STEP_OF("7.1", "RUNNING", "n1", "", "n1:99");
    assert_string_equal(lacks(created, "0s", ASKS()), "nothing");
    assert_string_equal(lacks("", "0s", ASKS(.tasks = 8)), "nothing");
}

TEST(a_list_of_cpus_that_scontrol_has_cut_proves_nothing)
{
    assert_int_equal(
        judge_job(JOB_WITH("0,2"), SIBLING STEP("0", "n[1-2]", "cpu=4"), "0s", ASKS(), BLOCKED_NO)
            .state,
        BLOCKED_NO);
}

TEST(other_tasks_of_an_array_are_left_out)
{
    const char *job = "JobId=8 ArrayJobId=7 ArrayTaskId=1 JobName=a\n   AllocTRES=cpu=9\n"
                      "     Nodes=n9 CPU_IDs=0-8 Mem=0 GRES=\n\n"
                      "JobId=7 ArrayJobId=7 ArrayTaskId=10 JobName=a\n   AllocTRES=cpu=2\n"
                      "     Nodes=n1 CPU_IDs=0-1 Mem=0 GRES=\n";
    const char *own = STEP_OF("7_10.0", "RUNNING", "n1", "cpu=2", "n1:1");
    const char *other = STEP_OF("7_100.0", "RUNNING", "n1", "cpu=2", "n1:1");
    assert_int_equal(judge_job(job, own, "0s", ASKS(), BLOCKED_NO).state, BLOCKED_YES);
    assert_int_equal(judge_job(job, other, "0s", ASKS(), BLOCKED_NO).state, BLOCKED_NO);
}

TEST(damaged_input_blames_only_an_ancestor)
{
    for (int round = 0; round < 3000; round++) {
        struct blockage blockage = judge_job(
            random_damage(JOB), random_damage(PENDING STEP("3", "n[1-2]", "cpu=8,mem=2G")), "3sm",
            ASKS(.tasks = INT32_MAX, .memory_per_cpu = INT64_MAX), BLOCKED_LIKELY);
        assert_true(blockage.state == BLOCKED_NO || blockage.holder == 3);
        struct ancestors ancestors = {0};
        ancestors_parse(&ancestors, random_damage("12smb,3so,0s,"));
        array_each (ancestor, &ancestors)
            assert_true(ancestor->id >= 0);
        free(ancestors.at);
    }
}

TEST(only_the_srun_that_reported_can_withdraw_or_soften_a_finding)
{
    auto_findings struct findings found = {0};
    blocked_explain("n1:99", "memory", "7.0", true, &found);
    blocked_explain("n2:50", "\033[2J", "7.0", false, &found);
    const struct finding *blocked = &found.at[0], *waiting = &found.at[1];
    assert_contains(blocked->summary, "inside step 7.0 cannot start: it waits for memory");
    assert_contains(waiting->summary, "waits for resources");
    assert_int_equal(waiting->severity, SEVERITY_INFO);
    assert_true(blocked_is_replaced(blocked, "n1:99", NULL));
    assert_false(blocked_is_replaced(blocked, "n2:50", NULL));
    assert_false(blocked_is_replaced(blocked, "n2:50", waiting));
    assert_true(blocked_is_replaced(waiting, "n1:99", blocked));
    assert_true(blocked_is_replaced(NULL, "n2:50", waiting));
}

/* The task is process 1, and the srun is process 9. */
#define WAITS(background, ...)                                                                     \
    waiters_wait_for(&(struct waiters){(struct waiter[]){__VA_ARGS__},                             \
                                       COUNT(((struct waiter[]){__VA_ARGS__}))},                   \
                     1, 9, background)
#define SHELL                                                                                      \
    {                                                                                              \
        1, 0, "bash", WAITING_IN_CHILD                                                             \
    }
#define SRUN                                                                                       \
    {                                                                                              \
        9, 1, "srun", WAITING_IN_POLL                                                              \
    }
#define PIPED_SRUN                                                                                 \
    {                                                                                              \
        9, 1, "srun", WAITING_IN_POLL, false,                                                      \
        {                                                                                          \
            77                                                                                     \
        }                                                                                          \
    }

TEST(a_task_waits_for_an_srun_in_the_foreground_or_behind_wrappers)
{
    assert_true(
        waiters_wait_for(&(struct waiters){&(struct waiter){9, 0, "srun"}, 1}, 9, 9, false));
    assert_true(WAITS(false, SHELL, SRUN));
    assert_true(WAITS(false, SHELL, {2, 1, "timeout", WAITING_IN_CHILD}, {9, 2, "srun"}));
    assert_true(WAITS(false, SHELL, SRUN, {2, 1, "monitor", WAITING_IN_OTHER, true}));
    assert_true(WAITS(false, SHELL, PIPED_SRUN, {2, 1, "tee", WAITING_IN_PIPE}));
    assert_true(WAITS(false, {1, 0, "python3", WAITING_IN_POLL}, PIPED_SRUN));
    assert_true(WAITS(false, {1, 0, "mpirun", WAITING_IN_POLL}, SRUN, {2, 1, "solver"}));
}

TEST(a_task_that_waits_for_all_its_pending_sruns_waits_for_each)
{
    assert_true(WAITS(true, SHELL, SRUN));
    assert_true(WAITS(true, SHELL, SRUN, {2, 1, "srun"}, {3, 1, "time"}, {4, 3, "srun"}));
}

TEST(a_task_that_does_something_else_may_end_by_itself)
{
    assert_false(WAITS(true, SHELL, SRUN, {2, 1, "sleep"}));
    assert_false(WAITS(true, SHELL, SRUN, {2, 1, "solver", WAITING_IN_OTHER, true}));
    assert_false(WAITS(true, SHELL, SRUN, {2, 1, "srun"}, {3, 2, "srun"}));
    assert_false(
        WAITS(true, SHELL, {2, 1, "sh", WAITING_IN_CHILD, true}, {9, 2, "srun"}, {3, 1, "sleep"}));
    assert_false(WAITS(false, {1, 0, "python3", WAITING_IN_OTHER}, PIPED_SRUN));
    assert_false(WAITS(false, {1, 0, "bash", WAITING_IN_POLL}, SRUN));
    assert_false(WAITS(false, SHELL, {9, 500, "srun"}));
}
