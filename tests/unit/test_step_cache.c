/* The cache of large steps gives what the database has. */
#include "base/clock.h"
#include "fake_hub.h"
#include "hub/db/db.h"
#include "hub/db/steps.h"
#include "hub/jobs/step_cache.h"
#include "support.h"

#define NODES 130
#define KEY 1

static void start(void)
{
    fake_hub_open("");
    step_cache_open();
    db_begin(false);
    assert_int_equal(db_step_insert(&(struct step){.job = 1}, 0, false), KEY);
    assert_int_equal(db_commit(), 0);
}

static void stop(void)
{
    step_cache_close();
    fake_hub_close();
}

/* Reports of one `variant` have the same texts. */
static void store(int index, bool ended, int variant)
{
    struct step_report report = {.step = {.job = 1, .node_index = index, .node_count = NODES},
                                 .ended = ended ? clock_wall() : 0};
    snprintf(report.node, sizeof report.node, "n%d", index);
    report.step.program = text_format("program %d", variant & 1);
    names_printf(&report.builds, "%d libc.so", variant & 2);
    for (int i = 0; i < variant >> 4; i++) {
        struct finding *finding = findings_add(&report.findings, CODE_LAUNCH_MISSING_LIBRARY,
                                               SEVERITY_FAIL, BLAME_JOB, "it is %d", variant & 4);
        finding_set_text(finding, "library", format("lib%d.so", variant & 8));
    }
    auto_free char *text = codec_print(&step_report_schema, &report);
    db_begin(false);
    db_report_store(KEY, "step-0", report.node, text);
    step_cache_put(KEY, &report);
    assert_int_equal(db_commit(), 0);
    step_report_free(&report);
}

static void assert_same_as_stored(void)
{
    CLEANUP(step_reports_free) struct step_reports cached = {0}, stored = {0};
    step_cache_load(KEY, &cached);
    db_reports_load_except(KEY, NULL, NULL, &stored);
    assert_int_equal(cached.count, stored.count);
    for (size_t i = 1; i < cached.count; i++)
        assert_true(cached.at[i - 1].step.node_index < cached.at[i].step.node_index);
    size_t equal = 0;
    array_each (report, &stored)
        array_each (other, &cached)
            equal += text_equal(report->node, other->node) &&
                     codec_equal(&step_report_schema, report, other);
    assert_int_equal(equal, stored.count);
}

TEST(reports_in_any_order_are_loaded_as_they_were_stored)
{
    start();
    random_seed(1);
    for (int i = 0; i < 1500; i++) {
        store((int)random_below(NODES), random_below(2), (int)random_below(48));
        if (random_below(40) == 0)
            assert_same_as_stored();
        if (random_below(100) == 0)
            fake_hub_run(10 * SECOND, SECOND);
    }
    stop();
}

TEST(a_step_that_is_cached_from_its_end_has_the_nodes_that_still_run)
{
    start();
    for (int index = 0; index < NODES; index++)
        store(index, false, 0);
    store(5, true, 0);
    assert_same_as_stored();
    stop();
}

TEST(alike_reports_share_their_texts)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0};
    start();
    store(0, true, 16);
    store(1, true, 16);
    step_cache_load(KEY, &reports);
    assert_ptr_equal(reports.at[0].builds.at, reports.at[1].builds.at);
    assert_ptr_equal(reports.at[0].findings.at->summary, reports.at[1].findings.at->summary);
    assert_ptr_equal(reports.at[0].findings.at->evidence.at,
                     reports.at[1].findings.at->evidence.at);
    stop();
}
