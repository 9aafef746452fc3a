/* The survey of running processes: workers, the process tree and the merged layout. */
#include <fcntl.h>

#include "binding/layout.h"
#include "binding/survey.h"
#include "binding/turnover.h"
#include "binding_fixture.h"

/* Gives rank 0 a busy process on `cpus` for each letter, which names its program. */
static void start_workers(const char *allocated, const char *cpus, const char *programs)
{
    place(allocated, cpus);
    placement.at[0].has_workers = true;
    for (int i = 0; programs[i]; i++) {
        keep_busy(0, cpus);
        placement.at[0].busy.at[i].pid = 100 + i;
        placement.at[0].busy.at[i].program = (uint64_t)programs[i];
    }
}

TEST_UNLESS(data_missing, test_workers_are_a_fault_if_a_cpu_idles_or_they_are_far_too_many)
{
    static const char *const cases[][4] = {
        {"0-1", "0", "aa", "2 busy processes of rank 0 share CPU 0 while allocated CPU 1 idles"},
        {"0-1", "0", "ab", "2 busy processes of rank 0 share CPU 0 while allocated CPU 1 idles"},
        {"0", "0", "aa", "2 busy processes of rank 0 share CPU 0"},
        {"0-1", "0-1", "abcde", "5 busy processes of rank 0 share CPUs 0-1"},
        {"0-3", "0-3", "aaaa", ""},  /* a pool that fits */
        {"0-3", "0-3", "aaaaa", ""}, /* and its parent */
        {"0", "0", "abc", ""},       /* a pipeline */
    };
    load("arm-2s64c-4numa");
    for (size_t i = 0; i < COUNT(cases); i++) {
        start_workers(cases[i][0], cases[i][1], cases[i][2]);
        assert_string_equal(verdict(), *cases[i][3] ? "oversubscribed/0" : "");
        assert_string_equal(found.count ? found.at[0].summary : "", cases[i][3]);
    }
}

TEST_UNLESS(data_missing, test_a_script_is_judged_for_its_cpus_alone)
{
    load("intel-2s8c2t");
    start_workers("0-31", "0-31", "aa");
    assert_string_equal(verdict(), "!unbound/0");
    placement.at[0].script = "the batch script";
    assert_string_equal(verdict(), "");
    start_workers("0", "0", "aa");
    placement.at[0].script = "the batch script";
    findings_free(&found);
    binding_judge(&machine, &placement, &found);
    assert_string_equal(found.at[0].summary, "2 busy processes of the batch script share CPU 0");
    assert_null(found.at[0].ranks);
}

TEST_UNLESS(data_missing, test_busy_processes_must_last_but_a_ranks_threads_need_not)
{
    load("arm-2s64c-4numa");
    start_workers("0-1", "0", "aa");
    verdict();
    assert_true(binding_may_be_burst(found.at));
    assert_false(binding_is_sustained(found.at, 3 * SECOND));
    assert_true(binding_is_sustained(found.at, 6 * SECOND));
    start_workers("0", "0", "aa");
    verdict();
    assert_false(binding_is_sustained(found.at, 9 * SECOND));
    assert_true(binding_is_sustained(found.at, 12 * SECOND));
    place("0", "0");
    keep_busy(0, "0 0");
    assert_string_equal(verdict(), "oversubscribed/0");
    assert_false(binding_may_be_burst(found.at));
}

TEST(test_short_lived_workers_count_as_many_as_are_there_most_of_the_time)
{
    static const size_t steady[] = {4, 3, 4, 4, 5, 4, 0, 4, 4},
                        burst[] = {0, 9, 9, 9, 9, 9, 9, 0, 0};
    assert_int_equal(steady[turnover_typical_tick(steady)], 4);
    assert_int_equal(burst[turnover_typical_tick(burst)], 0);
}

static const char *stat_line(int pid, const char *name, char state, int parent, int session,
                             int threads)
{
    return format("%d (%s) %c %d 1 %d 0 -1 4194368 0 0 0 0 0 0 0 0 20 0 %d 0 77", pid, name, state,
                  parent, session, threads);
}

static bool parse_process(const char *text, struct tree_process *process)
{
    struct proc_stat stat;
    return proc_stat_parse(text, &stat) && process_tree_from_stat(&stat, process);
}

TEST(test_a_stat_file_is_read_whatever_the_process_is_named)
{
    struct tree_process process = {0};
    assert_true(parse_process(stat_line(9, "a) Z 1 (\n", 'R', 7, 5, 3), &process));
    assert_true(process.pid == 9 && process.parent == 7 && process.session == 5 &&
                process.threads == 3);
    assert_true(process.runnable && process.forked && !process.kernel && !process.launcher);
    assert_true(parse_process(stat_line(9, "mpirun.openmpi", 'Z', 7, 5, 2), &process));
    assert_true(process.launcher);
    assert_false(parse_process(stat_line(9, "a", 'Z', 7, 5, 1), &process));
    for (int round = 0; round < 2000; round++)
        parse_process(random_damage(stat_line(9, "a", 'R', 7, 5, 1)), &process);
}

TEST(test_each_process_belongs_to_one_rank_even_after_it_is_reparented)
{
    static const struct {
        int pid, parent, session;
        const char *variables, *cgroup;
        int64_t rank; /* or -1 */
    } processes[] = {
        /* sorted by parent */
        {30, 1, 30, "SLURM_JOB_ID=7 OMPI_COMM_WORLD_RANK=0", "/", 1}, /* by its variables */
        {31, 1, 5, "", "/", 0},                                       /* by its session */
        {32, 1, 32, "", "/job_7/step_batch", 0},                      /* by its cgroup */
        {33, 1, 33, "SLURM_JOB_ID=8", "/job_8/step_batch", -1},       /* another job's */
        {10, 5, 5, "SLURM_JOB_ID=7", "/job_7/step_batch", 0},         /* the script */
        {11, 10, 5, "SLURM_JOB_ID=7", "/job_7/step_batch", 0},        /* mpirun */
        {12, 11, 5, "SLURM_JOB_ID=7 OMPI_COMM_WORLD_RANK=0", "/job_7/step_batch", 1},
        {13, 12, 5, "", "/", 1},
        {14, 13, 5, "", "/", 1},
        {40, 30, 30, "", "/", 1},
    };
    struct process_tree tree = {0};
    for (size_t i = 0; i < COUNT(processes); i++) {
        char *variables = (char *)format("%s", processes[i].variables);
        size_t length = strlen(variables) + 1;
        for (char *rest = variables; strsep(&rest, " ");)
            continue;
        scratch_write_bytes(format("proc/%d/environ", processes[i].pid), variables, length);
        scratch_write(format("proc/%d/cgroup", processes[i].pid), processes[i].cgroup);
        *array_push(&tree) =
            (struct tree_process){processes[i].pid, processes[i].parent, processes[i].session};
    }
    auto_close int proc = open(scratch("proc"), O_RDONLY | O_DIRECTORY);
    place("0", "0 0");
    placement.at[0].pid = 10;
    placement.at[1].pid = 12;
    for (int orphans = 0; orphans <= 1; orphans++) {
        struct members members = {0};
        members_find(proc, &tree, &placement, orphans, &members);
        assert_int_equal(members.count, orphans ? 9 : 5);
        array_each (member, &members)
            for (size_t i = 0; i < COUNT(processes); i++)
                if (processes[i].pid == member->process.pid)
                    assert_int_equal(member->rank, processes[i].rank);
        free(members.at);
    }
    free(tree.at);
}

static const char *merged(const char *old, const char *latest)
{
    const char *text = format("{\"old\": [%s], \"latest\": [%s]}", old, latest);
    auto_json json_object *lists = json_parse(text, strlen(text));
    auto_json json_object *entries =
        placement_merge(json_list(lists, "old"), json_list(lists, "latest"));
    return format("%s", entries ? json_write(entries) : "");
}

TEST(test_a_scripts_entry_does_not_replace_the_ranks_and_a_burst_leaves_none)
{
    assert_string_equal(merged("{\"rank\":1}", "{\"script\":true}"),
                        "[{\"rank\":1},{\"script\":true}]");
    assert_string_equal(merged("{\"rank\":1}", "{\"rank\":2}"), "[{\"rank\":2}]");
    assert_string_equal(merged("{\"script\":true,\"findings\":[]}", ""), "");
    assert_string_equal(merged("{\"findings\":[]}", ""), "[{\"incomplete\":true}]");
}

TEST(test_a_helper_that_is_kept_waiting_is_not_busy)
{
    assert_true(survey_is_busy((struct cpu_time){990, 0}, 1000));
    assert_true(survey_is_busy((struct cpu_time){10, 985}, 1000));
    assert_false(survey_is_busy((struct cpu_time){10, 800}, 1000));
    assert_false(survey_is_busy((struct cpu_time){300, 100}, 1000));
}

/* The summary of binding.ok for these entries, or "". */
static const char *approval(const char *entries)
{
    const char *text = format("{\"seats\": [%s]}", entries);
    auto_json json_object *part = json_parse(text, strlen(text));
    struct placement_summary summary = {0};
    findings_free(&found);
    placement_summarize(json_list(part, "seats"), &summary);
    placement_approve(&summary, &found);
    return found.count ? found.at[0].summary : "";
}

TEST(test_binding_is_approved_only_as_far_as_it_was_seen)
{
    assert_contains(approval("{\"busy\": 1}, {\"busy\": 0}"),
                    "2 ranks is fine; if the job is slow");
    assert_contains(approval("{\"script\": true, \"busy\": 2}"), "busy processes is fine");
    assert_contains(approval("{}"), "no busy thread was seen");
    assert_string_equal(approval(""), "");
    assert_string_equal(approval("{\"busy\": 1, \"incomplete\": true}"), "");
    assert_string_equal(approval("{\"busy\": 2, \"findings\": [{}]}"), "");
}

TEST(test_nodes_with_one_layout_fold_into_one_map)
{
    SCOPED(layout_set, set);
    auto_buf struct buf text = {0};
    for (uint32_t node = 0; node < 3; node++) {
        auto_json json_object *entries = json_object_new_array();
        place("0-7", node == 1 ? "7" : "0,4");
        placement.at[0].rank = node;
        placement_append(entries, &placement.at[0]);
        layouts_add(&set.layouts, format("n%u", node), "0,4/1,5|2,6/3,7", entries);
    }
    layouts_finish(&set.layouts);
    layouts_render(&set.layouts, "", 9, &text);
    assert_string_equal(text.data, "on n[0,2]:\n  ranks 0,2  [BB/..][../..]  CPUs 0,4\non n1:\n  "
                                   "rank 1  [../..][../.B]  CPU 7\n");
}
