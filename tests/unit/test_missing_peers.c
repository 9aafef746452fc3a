#include "job/missing_peers.h"
#include "support.h"

static struct step_report report;
static struct node_lookup lookup;
static struct findings found;

/* torchrun --nnodes=2 in the script of a job with two nodes. */
static struct peer_wait *begin(void)
{
    lookup = (struct node_lookup){0};
    report = (struct step_report){"n1",
                                  {.id = STEP_BATCH,
                                   .node_count = 1,
                                   .task_count = 1,
                                   .local_tasks = 1,
                                   .nodelist = "n[1-2]"},
                                  .peer_wait = {.since = 1000,
                                                .overdue = true,
                                                .by_torchrun = true,
                                                .serves_store = true,
                                                .expected = 2,
                                                .processes = 1}};
    return &report.peer_wait;
}

static void by_srun(int nodes)
{
    report.step.id = 0;
    report.step.node_count = report.step.task_count = nodes;
}

static const char *judged(void)
{
    findings_free(&found);
    missing_peers_judge(&(struct step_reports){&report, 1}, &lookup, &found);
    return found.count ? severity_names[found.at[0].severity] : "";
}

/* Words are separated by spaces. */
static int64_t least_nodes(const char *command, const char *variable)
{
    auto_free char *words = text_copy(command);
    for (char *space = words; (space = strchr(space, ' '));)
        *space++ = '\0';
    return missing_peers_least_nodes(
        &(struct message){.fields = words, .length = strlen(command) + 1},
        &(struct message){.fields = variable, .length = strlen(variable) + 1});
}

TEST(test_a_forgotten_srun_names_the_idle_nodes_and_the_fix)
{
    struct peer_wait *wait = begin();
    assert_string_equal(judged(), "fail");
    assert_string_equal(found.at[0].summary,
                        "torchrun on n1 waits for 2 nodes, but only 1 was started; n2 is idle");
    assert_string_equal(found.at[0].nodes, "n2");
    assert_contains(found.at[0].advice, "srun");
    wait->overdue = false;
    assert_string_equal(judged(), "info");
}

TEST(test_peers_that_may_yet_come_are_waited_for)
{
    begin()->expected = 1; /* an elastic 1:2 waits a while for the second */
    assert_string_equal(judged(), "");
    begin()->has_launcher = true;
    assert_string_equal(judged(), "");
    begin()->remote_hosts = 1;
    assert_string_equal(judged(), "");
    begin()->processes = 2;
    assert_string_equal(judged(), "");
    begin();
    lookup.other_steps_until = INT64_MAX;
    assert_string_equal(judged(), "");
    lookup.other_steps_until = 999;
    assert_string_equal(judged(), "fail");
    report.ended = 5000; /* and it succeeded */
    assert_string_equal(judged(), "");
}

TEST(test_a_step_that_is_smaller_than_its_rendezvous_is_told_only_on_request)
{
    struct peer_wait *wait = begin();
    by_srun(2);
    assert_string_equal(judged(), "");
    wait->expected = 4;
    wait->remote_hosts = 1;
    assert_string_equal(judged(), "info");
    wait->by_torchrun = false;
    assert_string_equal(judged(), "info");
    assert_contains(found.at[0].summary, "waits for 4 ranks, but only 2 were started");
    wait->remote_hosts = 2;
    assert_string_equal(judged(), "");
    wait->remote_hosts = 1;
    wait->processes = 2; /* each task spawns ranks */
    assert_string_equal(judged(), "");
}

TEST(test_a_job_whose_peers_may_be_in_a_queued_job_is_not_blamed)
{
    begin();
    report.step.nodelist = "n1";
    assert_string_equal(judged(), "info");
    assert_int_equal(found.at[0].blame, BLAME_UNKNOWN);
    findings_free(&found);
    report.peer_wait.overdue = false; /* as with no check-in time */
    findings_add(&found, CODE_HANG_STALLED, SEVERITY_FAIL, BLAME_UNKNOWN, "all wait");
    findings_add(&found, CODE_CRASH_EXIT, SEVERITY_FAIL, BLAME_JOB, "it timed out");
    missing_peers_judge(&(struct step_reports){&report, 1}, &lookup, &found);
    assert_null(findings_find(&found, CODE_HANG_STALLED));
    assert_non_null(findings_find(&found, CODE_CRASH_EXIT));
}

TEST(test_with_no_known_world_size_only_a_lone_server_is_told)
{
    struct peer_wait *wait = begin();
    wait->by_torchrun = false;
    wait->expected = 0;
    assert_string_equal(judged(), "fail");
    wait->processes = 2;
    assert_string_equal(judged(), "");
    wait->processes = 1;
    wait->serves_store = false;
    assert_string_equal(judged(), "");
}

TEST(test_the_node_count_is_read_as_people_write_it)
{
    assert_int_equal(least_nodes("torchrun --nnodes=2 a.py", ""), 2);
    assert_int_equal(least_nodes("torchrun --nnodes 3 --nproc_per_node 8 a.py", ""), 3);
    assert_int_equal(least_nodes("python /x/torch/distributed/run.py --nnode 4:8 a.py", ""), 4);
    assert_int_equal(least_nodes("torchrun --nnodes=1:4 a.py --nnodes 4", ""), 1);
    assert_int_equal(least_nodes("torchrun a.py", "PET_NNODES=5"), 5);
    assert_int_equal(least_nodes("torchrun --node_rank 7 --nnodes", ""), 1);
    for (int i = 0; i < 2000; i++)
        assert_in_range(least_nodes(random_damage("torchrun --nnodes 2:99 --nnodes=3 a.py"), ""), 1,
                        MAX_HOSTS);
}
