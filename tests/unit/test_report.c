/* The report, from facts that are written by hand. */
#include "hub/report/compute.h"
#include "support.h"

#define NOW (20000 * DAY)

static struct cluster cluster;
static struct blames blames;
static struct report_facts facts;
static struct cluster_report report;

static void start(int nodes)
{
    cluster_free(&cluster);
    report_facts_free(&facts);
    configure("drain = on\n");
    for (int i = 1; i <= nodes; i++) {
        struct node *node = array_push(&cluster.nodes);
        *node = (struct node){.module = NO_MODULE, .has_reported = true, .current = true};
        snprintf(node->name, sizeof node->name, "n%d", i);
    }
    facts = (struct report_facts){&cluster, &config, &blames, NOW - DAY, NOW};
}

static struct history_entry *record(int64_t hours_ago, const char *verb, const char *nodes,
                                    const char *code)
{
    struct history_entry *entry = array_push(&facts.history);
    *entry = (struct history_entry){NOW - hours_ago * HOUR,
                                    xstrdup(verb),
                                    xstrdup(nodes),
                                    text_copy(code),
                                    text_format("rollcall: %s: it is broken", text_or(code, "")),
                                    .dry_run = config.drain == DRAIN_DRY_RUN};
    return entry;
}

static struct node *node_at(int number)
{
    return &cluster.nodes.at[number - 1];
}

static struct node *hold(int number, const char *code)
{
    struct node *node = node_at(number);
    node->hold = (struct hold){HOLD_NODE, .dry_run = config.drain == DRAIN_DRY_RUN};
    text_set(node->hold.code, code);
    return node;
}

static struct job_hit *hit(int64_t job, int64_t hours_ago, const char *node, const char *code)
{
    struct job_hit *item = array_push(&facts.hits);
    *item =
        (struct job_hit){job, 1000, .time = NOW - hours_ago * HOUR, xstrdup(node), xstrdup(code)};
    return item;
}

static struct label name_user(uid_t uid)
{
    return (struct label){.text = {uid == 1000 ? 'a' : 'b'}};
}

/* Returns the text. */
static const char *compute(void)
{
    struct buf text = {0};
    cluster_report_free(&report);
    report_compute(&facts, name_user, &report);
    cluster_report_render(&report, &text);
    return kept(buf_take(&text));
}

static const char *lost(void)
{
    struct buf text = {0};
    compute();
    array_each (row, &report.lost)
        buf_printf(&text, "%s %s %lld%s;", row->code, row->nodes,
                   (long long)row->node_seconds / 3600, row->dry_run ? " dry" : "");
    return text.length ? kept(buf_take(&text)) : "";
}

TEST(a_quiet_day_says_so)
{
    start(4);
    record(50, "drain", "n1", "gpu.lost");
    record(30, "return", "n1", "gpu.lost");
    assert_contains(compute(),
                    "\nNothing waits for a person.\nNo node was drained, and no job was hit.\n");
    assert_int_equal(report.findings.count + report.lost.count + report.returned.count, 0);
}

TEST(lost_hours_are_clipped_to_the_period)
{
    start(4);
    record(900, "drain", "n1", "gpu.lost");
    hold(1, "gpu.lost");
    record(30, "drain", "n[2-3]", "memory.low");
    record(20, "return", "n2", "memory.low");
    record(18, "resume", "n3", "memory.low");
    assert_string_equal(lost(), "gpu.lost n1 24;memory.low n[2-3] 10;");
    assert_int_equal(report.node_seconds, 34 * 3600);
    assert_int_equal(report.returned.count, 1);
    assert_contains(compute(), "Came back by itself\n  n2: after 10 h [memory.low]\n");
}

TEST(a_node_is_never_counted_twice)
{
    start(2);
    record(10, "drain", "n1", "fabric.link");
    record(9, "drain", "n1", "fabric.link");
    record(7, "relabel", "n1", "module.failing");
    record(6, "taken-over", "n1", "module.failing");
    record(2, "resume", "n1", NULL);
    record(1, "resume", "n[1-2]", NULL);
    assert_string_equal(lost(), "module.failing n1 5;fabric.link n1 3;");
}

TEST(a_clock_that_is_set_back_counts_no_hour_twice)
{
    start(1);
    record(-9000, "drain", "n1", "gpu.lost");
    record(-9001, "resume", "n1", NULL);
    record(10, "drain", "n1", "memory.low");
    record(5, "return", "n1", "memory.low");
    record(7, "drain", "n1", "memory.low");
    record(4, "return", "n1", "memory.low");
    assert_string_equal(lost(), "memory.low n1 6;");
}

TEST(only_what_slurm_carried_out_is_counted)
{
    start(4);
    record(9, "drain", "n1", "gpu.lost")->failed = true;
    record(8, "drain", "n[2-3]", "module.failing")->error = xstrdup("n3: left alone, being held");
    record(7, "return", "n2", "module.failing")->failed = true;
    record(6, "resume", "n[1-3]", NULL);
    /* This return failed only for other nodes. */
    record(5, "drain", "n4", "memory.low");
    record(4, "return", "n4", "memory.low")->failed = true;
    assert_string_equal(lost(), "module.failing n2 2;memory.low n4 1;");
}

TEST(a_hold_that_the_history_lacks_counts_from_its_start)
{
    start(2);
    hold(1, "gpu.lost")->hold.began = NOW - 3 * HOUR;
    record(2, "drain", "n2", "memory.low");
    node_at(2)->hold.taken_over = true;
    assert_string_equal(lost(), "gpu.lost n1 3;memory.low n2 2;");
}

TEST(each_node_that_needs_a_person_is_listed_once)
{
    start(12);
    record(3, "drain", "n[1-4]", "gpu.lost");
    for (int i = 1; i <= 4; i++)
        hold(i, "gpu.lost");
    node_at(3)->passing_since = NOW - MINUTE;
    for (size_t i = 0; i <= MAX_RELAPSES; i++)
        node_at(4)->hold.drains[i] = NOW - HOUR;
    finding_set_nodes(
        findings_add(&facts.site, "node.relapsing", SEVERITY_WARN, BLAME_NODE, "n4 relapsed"),
        "n4");
    findings_add(&facts.site, "drain.limit", SEVERITY_FAIL, BLAME_SITE, "the limit is reached");
    for (int i = 5; i <= 7; i++)
        findings_add(&node_at(i)->findings, "memory.low", SEVERITY_FAIL, BLAME_NODE, "no memory");
    node_at(6)->hold.muted_until = NOW + 2 * DAY;
    node_at(7)->absent = node_at(7)->silent = node_at(8)->silent = true;
    node_at(9)->owner = OWNER_OTHER;
    node_at(9)->drained = node_at(9)->silent = true;
    node_at(9)->reason = xstrdup("new fan\033[2J");
    assert_contains(compute(),
                    "Waiting for a person\n"
                    "  the limit is reached [drain.limit]\n"
                    "  n5 failing but in service: no memory [memory.low]\n"
                    "  n4 relapsed, drained for 3 h: it is broken [gpu.lost]\n"
                    "  n[1-2] still failing, drained for up to 3 h: it is broken [gpu.lost]\n"
                    "  n8 silent: rollcalld has stopped reporting [node.silent]\n"
                    "  n9 out in Slurm: new fan\\x1b[2J [node.out-of-service]\n"
                    "Coming back by itself\n  n3: ");
    assert_int_equal(report.findings.count, 6);
    assert_true(findings_reach(&report.findings, SEVERITY_FAIL));
}

TEST(a_failed_repair_test_is_shown_until_the_node_is_resumed)
{
    start(1);
    struct history_entry *test = record(2, "test", "n1", NULL);
    test->failed = true;
    test->error = xstrdup("the test program exited with 1");
    node_at(1)->owner = OWNER_OTHER;
    node_at(1)->drained = true;
    assert_contains(compute(), "n1 failed the repair test, out: the test program exited with 1 [");
    node_at(1)->hold.repaired_at = NOW - HOUR;
    assert_contains(compute(), "n1 out in Slurm: ");
}

TEST(an_outage_that_ended_came_back_by_itself)
{
    start(4);
    record(5, "outage", "n[1-4]", "fs.hung");
    record(2, "recovery", "n[1-4]", "fs.hung");
    assert_contains(compute(), "n[1-4]: after 3 h [fs.hung]");
    assert_int_equal(report.lost.count, 0);
}

TEST(only_new_suspects_and_mutes_about_to_end_are_listed)
{
    start(4);
    for (int64_t days = 0; days <= 2; days += 2)
        finding_set_number(findings_add(&facts.suspects, "node.suspect", SEVERITY_WARN, BLAME_NODE,
                                        "named %d days ago", (int)days),
                           "named", NOW - days * DAY);
    node_at(1)->hold.muted_until = node_at(2)->hold.muted_until = NOW + HOUR;
    node_at(3)->hold.muted_until = NOW + 9 * DAY;
    node_at(4)->hold.muted_until = NOW - HOUR;
    assert_contains(compute(), "New suspects; rollcall suspects has 1 from before\n"
                               "  named 0 days ago [node.suspect]\n"
                               "Mutes that end within a day\n  n[1-2]: all findings, until ");
    assert_int_equal(report.mutes.count, 1);
    assert_false(findings_reach(&report.findings, SEVERITY_FAIL));
}

TEST(a_run_is_listed_once_with_its_first_fault)
{
    start(4);
    hit(7, 4, "n2", "hardware.gpu")->requeued = true;
    hit(7, 5, "n1", "gpu.lost")->requeued = true;
    struct job_hit *task = hit(12, 1, "n3", "memory.ecc");
    task->array_job = 9, task->array_task = 3, task->uid = 1001;
    const char *text = compute();
    assert_contains(text, "Jobs hit: 2, 1 requeued\n  9_3 (b) on n3 at ");
    assert_contains(text, "[memory.ecc]\n  7 (a) on n[1-2] at ");
    assert_contains(text, ", requeued [gpu.lost]\n");
}

TEST(a_dry_run_says_what_draining_would_have_done)
{
    start(4);
    configure("drain = dry-run\n");
    assert_contains(compute(), "would have drained nothing");
    record(10, "drain", "n[1-2]", "gpu.lost");
    record(6, "return", "n2", "gpu.lost");
    hold(1, "gpu.lost");
    static const struct {
        int64_t hours_ago;
        const char *nodes;
        bool failed;
    } jobs[] = {{11, "n1", true}, {9, "n[1-4]", true}, {8, "n2"}, {5, "n[2-4]", true}};
    for (size_t i = 0; i < COUNT(jobs); i++)
        *array_push(&facts.starts) = (struct job_start){NOW - jobs[i].hours_ago * HOUR,
                                                        xstrdup(jobs[i].nodes), jobs[i].failed};
    assert_contains(compute(),
                    "would have drained n[1-2], for 14.0 node-hours.\n"
                    "  That would have kept 2 jobs off failing nodes; 1 of them failed.\n");
    assert_contains(compute(), "n1 would be drained for 10 h: it is broken [gpu.lost]");
    assert_int_equal(report.node_seconds, 0);
}

TEST(a_dry_run_ends_when_draining_is_switched_on)
{
    start(2);
    configure("drain = dry-run\n");
    record(10, "drain", "n[1-2]", "gpu.lost");
    configure("drain = on\n");
    record(4, "drain", "n1", "gpu.lost");
    hold(1, "gpu.lost");
    assert_string_equal(lost(), "gpu.lost n1 4;gpu.lost n[1-2] 12 dry;");
}

TEST(a_bad_day_at_10000_nodes_fits_on_one_screen)
{
    start(10000);
    for (int i = 1; i <= 10000; i++) {
        const char *name = node_at(i)->name, *code = codes[random_below(40)].name;
        record(5, "drain", name, code)->dry_run = i % 7 == 0;
        if (i % 2)
            record(2, "return", name, code);
        else
            hold(i, code);
        node_at(i)->hold.muted_until = NOW + HOUR + i % 30;
        hit(i, 3, name, code);
        hit(10000 + i, 3, name, code);
        if (i <= 50)
            findings_add(&facts.suspects, "node.suspect", SEVERITY_WARN, BLAME_NODE, "%0300d", i);
    }
    const char *text = compute();
    size_t lines = 0;
    for (const char *at = text; *at; at += strcspn(at, "\n") + 1, lines++)
        assert_in_range(strcspn(at, "\n"), 1, REPORT_COLUMNS);
    assert_int_equal(lines, REPORT_LINES);
    assert_contains(text, "Waiting for a person (34 more: rollcall status)\n");
    assert_contains(text, "Jobs hit: 20000 (19998 more: rollcall report --json)\n");
    assert_contains(text, " nodes)");
    assert_int_equal(report.jobs.count, MAX_REPORT_JOBS);
}
