#include "fake_node.h"
#include "health/debounce.h"

static void results_free(struct debounced_result (*results)[MAX_CHECKS])
{
    for (size_t i = 0; i < MAX_CHECKS; i++)
        check_result_free(&(*results)[i].result);
}

/* Feeds one sample for each letter (ok, fail, unknown, busy), and gives the verdict after each. */
static const char *feed(struct debounced_result *debounced, const char *samples)
{
    char *verdicts = (char *)format("%s", samples);
    for (char *letter = verdicts; *letter; letter++) {
        struct check_result sample = {0};
        while (check_status_names[sample.status][0] != *letter)
            sample.status++;
        if (sample.status == CHECK_FAIL)
            findings_add(&sample.findings, "memory.low", SEVERITY_FAIL, BLAME_NODE, "only %u MB",
                         random_below(100));
        struct debounced_result before = *debounced;
        bool changed = debounce_update(debounced, &sample);
        assert_int_equal(changed, before.known != debounced->known ||
                                      before.result.status != debounced->result.status);
        *letter = *(debounced->known ? check_status_names[debounced->result.status] : "-");
    }
    return verdicts;
}

static const char *from_the_start(const char *samples)
{
    struct debounced_result debounced = {0};
    const char *verdicts = feed(&debounced, samples);
    check_result_free(&debounced.result);
    return verdicts;
}

TEST(test_a_change_counts_after_three_samples_running)
{
    assert_string_equal(from_the_start("offffooo"), "oooffffo");
}

TEST(test_a_first_sample_is_trusted_only_if_it_is_clean)
{
    assert_string_equal(from_the_start("o"), "o");
    assert_string_equal(from_the_start("fff"), "--f");
}

TEST(test_a_blip_changes_nothing)
{
    assert_string_equal(from_the_start("offoffuffo"), "oooooooooo");
}

TEST(test_a_job_neither_makes_a_fault_nor_clears_one)
{
    assert_string_equal(from_the_start("offbffbbbb"), "oooooooooo");
    assert_string_equal(from_the_start("fffbbbb"), "--fffff");
}

TEST(test_a_check_that_cannot_be_made_is_unknown_and_not_healthy)
{
    assert_string_equal(from_the_start("fffuuu"), "--fffu");
}

TEST(test_a_restart_remembers_a_fault)
{
    CLEANUP(results_free)
    struct debounced_result before[MAX_CHECKS] = {0}, after[MAX_CHECKS] = {0};
    assert_string_equal(checks[0]->name, "memory");
    feed(&before[0], "fff");
    auto_json json_object *saved = json_object_new_object();
    health_to_json(checks, before, saved);
    health_from_json(checks, after, saved);
    assert_verdict(&after[0].result, "fail memory.low/node");
    assert_false(after[1].known);
    assert_string_equal(feed(&after[0], "bbbfooo"), "ffffffo");
}
