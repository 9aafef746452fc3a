#include "finding/merge.h"
#include "support.h"

static void lacks(struct merge *merge, const char *node, const char *library, uint32_t rank)
{
    auto_findings struct findings found = {0};
    struct finding *finding = findings_add(&found, "launch.missing-library", SEVERITY_FAIL,
                                           BLAME_JOB, "%s is missing", library);
    finding_set_subject(finding, library);
    finding_set_ranks(finding, &(struct ranges){&(struct range){rank, rank + 1}, 1});
    merge_add(merge, node, finding);
}

TEST(test_a_merged_finding_names_the_culprits_and_counts_the_rest)
{
    struct merge merge = {0};
    auto_findings struct findings out = {0};
    lacks(&merge, "n7", "libfftw3.so.3", 12);
    lacks(&merge, "n3", "libfftw3.so.3", 4);
    merge_finish(&merge, 8, &out);
    assert_int_equal(out.count, 1);
    assert_string_equal(out.at[0].summary,
                        "libfftw3.so.3 is missing on n[3,7]; the other 6 nodes have it");
    assert_string_equal(out.at[0].nodes, "n[3,7]");
    assert_string_equal(out.at[0].ranks, "4-5,12-13");
}

TEST(test_the_same_thing_on_640_scattered_nodes_is_one_short_finding)
{
    struct merge merge = {0};
    auto_findings struct findings out = {0};
    auto_names struct names nodes = {0};
    for (uint32_t i = 0; i < 640; i++)
        lacks(&merge, format("n%u", 2 * i), "libm.so", 2 * i);
    merge_finish(&merge, 640, &out);
    assert_int_equal(out.count, 1);
    assert_contains(out.at[0].summary, "... (640 nodes)");
    assert_int_equal(hostlist_expand(&nodes, out.at[0].nodes), 0);
    assert_int_equal(nodes.count, 640);
}

TEST(test_two_complaints_stay_apart_and_neither_calls_the_rest_fine)
{
    struct merge merge = {0};
    auto_findings struct findings out = {0};
    lacks(&merge, "n1", "liba.so", 0);
    lacks(&merge, "n2", "libb.so", 2);
    merge_finish(&merge, 8, &out);
    assert_int_equal(out.count, 2);
    assert_string_equal(out.at[1].summary, "libb.so is missing on n2");
}

TEST(test_one_nodes_numbers_are_not_claimed_for_another)
{
    struct merge merge = {0};
    auto_findings struct findings found = {0}, out = {0};
    for (int i = 1; i <= 3; i++)
        merge_add(
            &merge, format("n%d", i),
            findings_add(&found, "memory.low", SEVERITY_FAIL, BLAME_NODE, "only %d MB", i % 2));
    merge_finish(&merge, 0, &out);
    assert_string_equal(out.at[0].summary, "only 1 MB on n[1,3]; likewise on n2");
}

TEST(test_only_a_findings_own_line_ends_in_brackets_whatever_a_job_put_in_it)
{
    auto_findings struct findings list = {0};
    auto_buf struct buf text = {0};
    finding_advise_lines(findings_add(&list, "a.b", SEVERITY_FAIL, BLAME_JOB, "x\ny"),
                         "Do this.\nSee n[1-2]");
    findings_render(&list, &text);
    assert_string_equal(
        buf_text(&text),
        "rollcall: x\\x0ay [a.b]\nrollcall:   Do this.\nrollcall:   See n[1-2] .\n");
}

TEST(test_sorting_puts_the_gravest_first_and_keeps_the_order_otherwise)
{
    auto_findings struct findings list = {0};
    for (int i = 0; i < 6; i++)
        findings_add(&list, "a.b", i % 3, BLAME_JOB, "%d", i);
    findings_sort(&list);
    for (int i = 0; i < 6; i++)
        assert_int_equal(list.at[i].summary[0], "251403"[i]);
}
