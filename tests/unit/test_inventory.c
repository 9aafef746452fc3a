/* What counts as a change of inventory, how nodes are grouped, and the hints for a failed job. */
#include "base/clock.h"
#include "fake_hub.h"
#include "hub/cluster/inventory.h"
#include "hub/db/db.h"
#include "hub/db/retention.h"
#include "hub/db/schema.h"
#include "hub/db/store.h"
#include "hub/jobs/inventory_hints.h"
#include "hub/jobs/job_inventory.h"
#include "support.h"

#define rows(table) store_number(&database, -1, "SELECT count(*) FROM " table, {0})

/* Lets time pass, and has nodes report these traits, written with ' for ". */
static void report_as(const char *hostlist, const char *traits, bool rebooted, int64_t after)
{
    auto_names struct names nodes = {0};
    auto_free char *text = text_format("{%s}", traits);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    auto_json json_object *object = json_tokener_parse(text);
    assert_non_null(object);
    fake_hub_run(after, after);
    hostlist_expand(&nodes, hostlist);
    db_begin(false);
    array_each (node, &nodes)
        inventory_record(*node, &(struct inventory_reading){object, clock_wall(), rebooted});
    assert_int_equal(db_commit(), 0);
}

static void report(const char *hostlist, const char *traits)
{
    report_as(hostlist, traits, false, HOUR);
}

static void reboot(const char *hostlist, const char *traits)
{
    report_as(hostlist, traits, true, HOUR);
}

static const char *memory(int64_t bytes)
{
    return format("'memory_bytes': %lld", (long long)bytes);
}

/* The groups, as "NODES: VALUE... (FROM on NODES)...; ...". */
static const char *groups(const char *hostlist, const char *fields)
{
    CLEANUP(inventory_survey_free) struct inventory_survey survey = {0};
    CLEANUP(inventory_reply_free) struct inventory_reply reply = {0};
    auto_names struct names nodes = {0};
    auto_buf struct buf text = {0};
    struct inventory_state state;
    assert_int_equal(inventory_choose(&survey.choice, fields, &text), 0);
    hostlist_expand(&nodes, hostlist);
    array_each (node, &nodes) {
        db_inventory_load(*node, INVENTORY_NOW, &state);
        inventory_survey_add(&survey, *node, false, &state);
    }
    inventory_survey_unify(&survey);
    inventory_survey_group(&survey, &reply);
    array_each (group, &reply.groups) {
        buf_separate(&text, "; ");
        buf_printf(&text, "%s:%s", group->nodes, group->reported ? "" : " never");
        array_each (value, &group->values)
            buf_printf(&text, " %s", text_or(value->value, "-"));
        array_each (change, &group->changes)
            buf_printf(&text, " (%s on %s)", change->from, change->nodes);
    }
    return kept(buf_take(&text));
}

TEST(test_fields_are_named_as_people_type_them)
{
    auto_buf struct buf why = {0};
    struct inventory_choice choice;
    assert_int_equal(inventory_choose(&choice, "GPU-Driver, Kernel,gpu_driver\r\n", &why), 0);
    assert_int_equal(choice.count, 2);
    assert_int_equal(choice.at[0], INVENTORY_FIELD_GPU_DRIVER);
    assert_int_equal(inventory_choose(&choice, NULL, &why), 0);
    assert_int_equal(choice.count, 6);
    assert_int_equal(inventory_choose(&choice, "bios all", &why), 0);
    assert_int_equal(choice.count, INVENTORY_FIELDS);
    assert_int_equal(inventory_choose(&choice, "kernel,kern\x1b", &why), -EINVAL);
    assert_contains(buf_text(&why), "no field \"kern\\x1b\"; the fields are kernel, bios,");
    for (int i = 0; i < 2000; i++) {
        int error =
            inventory_choose(&choice, random_damage("kernel,gpu-driver all,firmware"), &why);
        assert_true(error == -EINVAL || (choice.count && choice.count <= INVENTORY_FIELDS));
    }
}

TEST(test_like_nodes_are_folded_and_the_first_reading_is_no_change)
{
    fake_hub_open("");
    report("n[1-5]", "'kernel': '6.1', 'firmware': '2.0'");
    assert_string_equal(groups("n[1-7]", "kernel,bios"), "n[1-5]: 6.1 2.0; n[6-7]: never - -");
    reboot("n2", "'kernel': '6.5'");
    reboot("n[2,4]", "'kernel': '6.8', 'gpu_driver': '550'");
    assert_string_equal(groups("n[1-5]", "kernel,gpu_driver"),
                        "n[1,3,5]: 6.1 -; n[2,4]: 6.8 550 (6.1 on n4) (6.5 on n2)");
    assert_string_equal(groups("n[1-5]", "bios"), "n[1-5]: 2.0");
    fake_hub_close();
}

TEST(test_reserved_memory_is_no_change_but_one_dimm_of_64_is)
{
    fake_hub_open("");
    report("n[1-3]", memory(1024 * GB));
    report("n4", memory(1024 * GB - 64 * MB));
    reboot("n2", memory(1023 * GB));
    assert_string_equal(groups("n[1-4]", "memory"), "n[1-4]: 1024.0 GB");
    reboot("n3", memory(1008 * GB));
    assert_string_equal(groups("n[1-4]", "memory"),
                        "n[1-2,4]: 1024.0 GB; n3: 1008.0 GB (1024.0 GB on n3)");
    fake_hub_close();
}

TEST(test_a_lost_gpu_or_an_unloaded_driver_is_no_change_but_a_new_driver_is)
{
    const char *whole = "'gpus': 8, 'gpu_driver': '550', 'gpu_vbios': '96.01 and 96.02'";
    fake_hub_open("");
    report("n1", whole);
    report("n1", "'gpus': 7, 'gpu_driver': '550', 'gpu_vbios': '96.02'");
    report("n1", "'gpus': 0");
    reboot("n1", "'gpus': 8");
    report("n1", whole);
    assert_string_equal(groups("n1", "gpus,driver,vbios"), "n1: 8 550 96.01 and 96.02");
    report("n1", "'gpus': 8, 'gpu_driver': '560', 'gpu_vbios': '96.02'");
    assert_string_equal(groups("n1", "driver,vbios"),
                        "n1: 560 96.02 (550 on n1) (96.01 and 96.02 on n1)");
    reboot("n1", "'gpus': 0");
    assert_string_equal(groups("n1", "gpus,driver"), "n1: 0 none (560 on n1) (8 on n1)");
    fake_hub_close();
}

TEST(test_ports_that_come_up_after_a_boot_are_no_change_but_one_that_stays_down_is)
{
    const char *whole = "'ports': 2, 'adapter_firmware': '20.1 and 28.3'";
    fake_hub_open("");
    report("n1", whole);
    reboot("n1", "'ports': 0");
    report_as("n1", "'ports': 1, 'adapter_firmware': '28.3'", false, MINUTE);
    report_as("n1", whole, false, MINUTE);
    assert_string_equal(groups("n1", "ports,fabric"), "n1: 2 20.1 and 28.3");
    report("n1", "'ports': 1, 'adapter_firmware': '28.3'");
    report("n1", "'ports': 1, 'adapter_firmware': '28.3'");
    assert_string_equal(groups("n1", "ports,fabric"), "n1: 1 20.1 and 28.3 (2 on n1)");
    report("n1", whole);
    assert_string_equal(groups("n1", "ports"), "n1: 2 (1 on n1)");
    fake_hub_close();
}

TEST(test_a_change_counts_although_the_clock_was_set_back)
{
    fake_hub_open("");
    report("n1", "'kernel': '6.1'");
    fake_hub_set_clock(-DAY);
    reboot("n1", "'kernel': '6.5'");
    reboot("n1", "'kernel': '6.8'");
    assert_string_equal(groups("n1", "kernel"), "n1: 6.8 (6.5 on n1)");
    fake_hub_close();
}

TEST(test_an_upgraded_database_starts_with_what_each_node_last_reported)
{
    struct store store = {0};
    sqlite3 *old = NULL;
    sqlite3_open(scratch("old.db"), &old);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(sqlite3_exec(old, migrations[i], NULL, NULL, NULL), SQLITE_OK);
    assert_int_equal(
        sqlite3_exec(
            old,
            "PRAGMA application_id = 0x526f6c6c; PRAGMA user_version = 3;"
            "INSERT INTO node (name, health) VALUES ('n1', json_object('time', 5, 'traits',"
            "  json_object('kernel', '6.10', 'cpus', 64))), ('n2', '{'), ('n3', NULL)",
            NULL, NULL, NULL),
        SQLITE_OK);
    sqlite3_close(old);
    assert_int_equal(store_open(&store, scratch("old.db")), 0);
    assert_int_equal(store_number(&store, -1,
                                  "SELECT count(*) FROM inventory WHERE node = 'n1' AND since = 5"
                                  " AND until = ? AND value IN ('6.10', '64') AND previous IS NULL",
                                  NUMBER(INT64_MAX)),
                     2);
    store_close(&store);
}

/* Adds a step that runs for an hour to the query, and records its end. */
static void run_step(struct job_query *query, struct step step, const char *name, const char *nodes,
                     const char *failure)
{
    struct queried_step *queried = &query->steps[query->count++];
    struct step_report *report = xalloc(array_push(&queried->reports));
    fake_hub_run(HOUR, HOUR);
    report->step = step;
    report->step.started = clock_wall();
    report->step.nodelist = xstrdup(nodes);
    report->step.job_name = xstrdup(name);
    fake_hub_run(HOUR, HOUR);
    report->ended = clock_wall();
    if (failure)
        findings_add(&queried->findings, failure, SEVERITY_FAIL, BLAME_JOB, "it failed");
    db_begin(false);
    job_inventory_record(step.job, &queried->reports, &queried->findings,
                         failure ? ENDING_UNKNOWN : ENDING_PASSED);
    assert_int_equal(db_commit(), 0);
}

/* The summaries of the job's hints, with each time as T. */
static const char *hints_of(const struct job_query *query)
{
    auto_findings struct findings found = {0};
    auto_buf struct buf text = {0};
    job_inventory_hints(query, &found);
    array_each (hint, &found) {
        assert_true(hint->severity == SEVERITY_INFO && hint->blame == BLAME_UNKNOWN);
        buf_separate(&text, "\n");
        for (const char *at = hint->summary; *at;) {
            bool is_time = strspn(at, "0123456789-T:") >= 19;
            buf_add(&text, is_time ? "T" : at, 1);
            at += is_time ? 19 : 1;
        }
        buf_printf(&text, " <%s>", hint->nodes);
    }
    return format("%s", buf_text(&text));
}

static const char *run(int64_t job, const char *name, const char *nodes, const char *failure)
{
    CLEANUP(job_query_free) struct job_query query = {0};
    run_step(&query, (struct step){.job = job}, name, nodes, failure);
    return hints_of(&query);
}

TEST(test_a_failure_on_nodes_that_differ_gets_a_hint_unless_its_cause_is_certain)
{
    fake_hub_open("");
    report("n[1-4]", format("'kernel': '6.1', %s", memory(64 * GB)));
    report("n5", format("'kernel': '6.1', 'gpu_driver': '550', %s", memory(64 * GB - 64 * MB)));
    reboot("n3", "'kernel': '6.8'");
    assert_string_equal(
        run(1, "a", "n[1-6]", CODE_CRASH_SIGNAL),
        "the job's nodes differed in kernel: 6.1 on n[1-2,4-5], 6.8 on n3 (since T) <n3>");
    assert_string_equal(run(2, "a", "n[4-6]", CODE_CRASH_SIGNAL), "");
    assert_string_equal(run(3, "a", "n[1-4]", CODE_LAUNCH_NOT_FOUND), "");
    assert_string_equal(run(4, "a", "n[1-4]", CODE_HANG_DEADLOCK), "");
    assert_string_equal(run(5, "a", "n[1-4]", CODE_CRASH_OOM), "");
    assert_string_equal(run(6, "b", "n[1-4]", NULL), "");
    reboot("n1", memory(32 * GB));
    assert_contains(run(7, "a", "n[1-4]", CODE_CRASH_OOM), "64.0 GB on n[2-4], 32.0 GB on n1");
    fake_hub_close();
}

TEST(test_a_nodes_fault_and_a_command_that_is_not_found_get_no_hint)
{
    auto_findings struct findings found = {0};
    struct inventory_choice choice;
    struct finding *crash = findings_add(&found, CODE_CRASH_EXIT, SEVERITY_FAIL, BLAME_JOB, "exit");
    finding_set_number(crash, "status", 1);
    inventory_hints_choose(&found, &choice);
    assert_int_equal(choice.count, INVENTORY_USUAL_FIELDS);
    crash->blame = BLAME_NODE;
    inventory_hints_choose(&found, &choice);
    assert_int_equal(choice.count, 0);
    crash->blame = BLAME_JOB;
    finding_set_number(crash, "status", 127);
    inventory_hints_choose(&found, &choice);
    assert_int_equal(choice.count, 0);
}

TEST(test_a_change_since_the_names_last_success_is_given_as_it_was_when_the_job_ran)
{
    CLEANUP(job_query_free) struct job_query failed = {0}, other_user = {0};
    const char *hint = "since \"train\" last succeeded (job 1, T), the kernel changed from 6.1 to "
                       "6.8 on n[2-3] at T <n[2-3]>";
    fake_hub_open("");
    report("n[1-3]", "'kernel': '6.1'");
    run(1, "train", "n[1-2]", NULL);
    assert_string_equal(run(2, "train", "n[2-3]", CODE_CRASH_EXIT), "");
    reboot("n[1-3]", "'kernel': '6.8'");
    run_step(&failed, (struct step){.job = 3}, "train", "n[2-3]", CODE_CRASH_EXIT);
    assert_string_equal(hints_of(&failed), hint);
    assert_string_equal(run(4, "other", "n[2-3]", CODE_CRASH_EXIT), "");
    run_step(&other_user, (struct step){.job = 5, .uid = 7}, "train", "n2", CODE_CRASH_EXIT);
    assert_string_equal(hints_of(&other_user), "");

    run(6, "train", "n[1-2]", NULL);
    assert_string_equal(run(7, "train", "n[2-3]", CODE_CRASH_EXIT), "");
    reboot("n2", "'kernel': '6.9'");
    assert_string_equal(hints_of(&failed), hint);
    fake_hub_close();
}

TEST(test_a_large_steps_hints_are_cached_for_a_while)
{
    CLEANUP(job_query_free) struct job_query failed = {0}, other = {0};
    fake_hub_open("");
    report("n[1-599]", "'kernel': '6.1'");
    report("n600", "'kernel': '6.8'");
    run_step(&failed, (struct step){.job = 1, .node_count = 600}, "a", "n[1-600]", CODE_CRASH_EXIT);
    run_step(&other, (struct step){.job = 2, .node_count = 599}, "a", "n[1-599]", CODE_CRASH_EXIT);
    assert_contains(hints_of(&failed), "6.8 on n600");
    assert_string_equal(hints_of(&other), "");
    store_run(&database, "DELETE FROM inventory", {0});
    assert_contains(hints_of(&failed), "6.8 on n600");
    fake_hub_run(HOUR, HOUR);
    assert_string_equal(hints_of(&failed), "");
    fake_hub_close();
}

TEST(test_a_success_on_other_nodes_is_named_only_if_their_values_were_other)
{
    fake_hub_open("");
    report("n[1-3]", "'gpu_driver': '550'");
    report("n4", "'gpu_driver': '560'");
    run(1, "a\nb", "n[1-2]", NULL);
    assert_string_equal(run(2, "a\nb", "n[3,5]", CODE_HANG_STALLED), "");
    assert_string_equal(run(3, "a\nb", "n4", CODE_HANG_STALLED),
                        "when \"a\\x0ab\" last succeeded (job 1, T), its GPU driver was 550 on "
                        "n[1-2]; this time it was 560 on n4 <n4>");
    fake_hub_close();
}

TEST(test_a_script_that_hides_a_failed_step_is_no_success_in_either_order)
{
    CLEANUP(job_query_free) struct job_query query = {0};
    fake_hub_open("");
    report("n1", "'kernel': '6.1'");
    run_step(&query, (struct step){.job = 1, .id = STEP_BATCH}, "train", "n1", NULL);
    reboot("n1", "'kernel': '6.8'");
    run_step(&query, (struct step){.job = 2}, "train", "n1", CODE_CRASH_EXIT);
    run_step(&query, (struct step){.job = 2, .id = STEP_BATCH}, "train", "n1", NULL);
    run_step(&query, (struct step){.job = 3, .id = STEP_BATCH}, "train", "n1", NULL);
    run_step(&query, (struct step){.job = 3}, "train", "n1", CODE_CRASH_EXIT);
    assert_contains(run(4, "train", "n1", CODE_CRASH_EXIT), "last succeeded (job 1,");
    fake_hub_close();
}

TEST(test_old_values_and_successes_expire_but_the_present_value_and_its_last_change_do_not)
{
    fake_hub_open("");
    retention_open();
    report("n1", "'kernel': '6.1'");
    reboot("n1", "'kernel': '6.8'");
    for (int job = 1; job <= 20; job++)
        run(job, "train", "n1", NULL);
    fake_hub_run(365 * DAY, 5 * DAY);
    assert_int_equal(rows("inventory"), 2);
    assert_int_equal(rows("success WHERE job > 12"), 8);
    assert_int_equal(rows("success"), 8);
    fake_hub_run(40 * DAY, 5 * DAY);
    assert_int_equal(rows("inventory") + rows("success"), 1);
    assert_string_equal(groups("n1", "kernel"), "n1: 6.8 (6.1 on n1)");
    retention_close();
    fake_hub_close();
}
