/* No limit on a node's report hides a fault. */
#include "health/checks/list.h"
#include "health/debounce.h"
#include "health/truncate.h"
#include "simulation.h"

static void add_many(struct findings *findings, size_t count, const char *code,
                     enum severity severity, const char *mount)
{
    for (size_t i = 0; i < count; i++) {
        struct finding *finding = findings_add(findings, code, severity, BLAME_NODE, "it is bad");
        char subject[32];
        text_set(subject, text_size((int64_t)i).text);
        finding_set_subject(finding, subject);
        if (mount)
            finding_set_text(finding, SHARED_MOUNT, mount);
    }
}

TEST(test_a_report_at_the_limit_is_left_whole)
{
    auto_findings struct findings findings = {0};
    add_many(&findings, MAX_NODE_FINDINGS, MEMORY, SEVERITY_FAIL, NULL);
    health_truncate(&findings);
    assert_int_equal(findings.count, MAX_NODE_FINDINGS);
    assert_null(findings_find(&findings, "check.truncated"));
}

TEST(test_one_finding_of_each_kind_is_kept_and_the_rest_are_counted)
{
    auto_findings struct findings findings = {0};
    add_many(&findings, 500, "fs.full", SEVERITY_WARN, NULL);
    add_many(&findings, 500, "fs.stale", SEVERITY_FAIL, "/home");
    add_many(&findings, 1, "fs.stale", SEVERITY_FAIL, "/scratch");
    add_many(&findings, 1, "fs.stale", SEVERITY_FAIL, NULL);
    add_many(&findings, 1, MEMORY, SEVERITY_FAIL, NULL);
    add_many(&findings, 2, "check.unknown", SEVERITY_WARN, NULL);
    health_truncate(&findings);
    assert_int_equal(findings.count, MAX_NODE_FINDINGS);
    assert_string_equal(findings.at[0].code, "fs.full");
    assert_string_equal(findings.at[1].code, "fs.stale");
    assert_string_equal(finding_evidence(&findings.at[58], SHARED_MOUNT)->text, "/scratch");
    assert_null(finding_evidence(&findings.at[59], SHARED_MOUNT));
    assert_string_equal(findings.at[60].code, MEMORY);
    assert_string_equal(findings.at[61].code, "check.unknown");
    assert_string_equal(findings.at[63].summary,
                        "942 more findings, 443 of them failures, are left out of the report");
}

TEST(test_the_largest_findings_fit_one_event_and_still_drain)
{
    struct debounced_result results[MAX_CHECKS] = {0};
    char quotes[1000] = "";
    memset(quotes, '"', sizeof quotes - 1);
    add_many(&results[0].result.findings, 100, MEMORY, SEVERITY_FAIL, NULL);
    array_each (finding, &results[0].result.findings) {
        finding_summarize(finding, "%s", quotes);
        finding_set_subject(finding, quotes);
        for (char name[2] = "a"; *name < 'a' + MAX_EVIDENCE; ++*name) {
            finding_advise(finding, "%s", quotes);
            finding_set_text(finding, name, quotes);
        }
    }
    auto_json json_object *event = json_object_new_object();
    health_to_json(checks, results, event);
    check_result_free(&results[0].result);
    assert_in_range(strlen(json_write(event)), 1, MAX_REQUEST_BYTES / 4);

    struct findings received = {0};
    json_findings(event, &received);
    assert_int_equal(received.count, MAX_NODE_FINDINGS);
    sim_start(8, 4);
    node_set_findings(sim_node("n1"), &received, sim.now);
    sim_settle();
    assert_drained("n1");
}
