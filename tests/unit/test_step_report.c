#include "proto/job_name.h"
#include "proto/step_report.h"
#include "support.h"

#define auto_report CLEANUP(step_report_free)

static void fill_at_random(struct step_report *report)
{
    for (const struct step_field *field = step_fields; field < step_fields + step_field_count;
         field++) {
        if (!field->is_text)
            *step_number(&report->step, field) = random_below(UINT32_MAX);
        else if (random_below(4))
            *step_text(&report->step, field) = text_format("\"größe\" \\ %u", random_below(100));
    }
    report->launch = random_below(LAUNCH_FAILED + 1);
    report->libraries = random_below(100);
    report->ended = random_below(2) * 20000 * DAY;
    for (uint32_t left = random_below(4); left; left--)
        *array_push(&report->tasks) =
            (struct task){.rank = random_below(1000), .cpus = left % 2 ? strdup("0-3,8") : NULL};
    array_each (task, &report->tasks) {
        task->ended = random_below(2) * 20000 * DAY;
        task->status = task->ended ? random_below(3) * 256 : 0;
    }
    if (random_below(2))
        findings_add(&report->findings, "launch.corrupt", SEVERITY_FAIL, BLAME_JOB,
                     "./x is damaged");
    if (random_below(2))
        names_add(&report->shown, "launch.corrupt");
}

static const char *as_json(const struct step_report *report)
{
    auto_json json_object *object = codec_encode(&step_report_schema, report);
    return format("%s", json_write(object));
}

static bool read_report(struct step_report *report, const char *text)
{
    auto_json json_object *object = json_parse(text, strlen(text));
    step_report_from_json(report, object);
    return object;
}

TEST(test_any_step_report_survives_json)
{
    for (int i = 0; i < 300; i++) {
        auto_report struct step_report sent = {0}, got = {0};
        fill_at_random(&sent);
        assert_true(read_report(&got, as_json(&sent)));
        assert_string_equal(as_json(&got), as_json(&sent));
        assert_int_equal(got.step.job, sent.step.job);
        assert_int_equal(got.launch, sent.launch);
        assert_int_equal(got.tasks.count, sent.tasks.count);
        assert_int_equal(got.findings.count, sent.findings.count);
        assert_int_equal(got.shown.count, sent.shown.count);
        assert_int_equal(step_report_has_failed_task(&got), step_report_has_failed_task(&sent));
        assert_int_equal(step_report_can_show(&got), step_report_can_show(&sent));
    }
}

TEST(test_a_damaged_report_reads_as_one_that_can_be_stored_and_read_again)
{
    int still_json = 0;
    for (int i = 0; i < 2000; i++) {
        auto_report struct step_report sent = {0}, got = {0}, again = {0};
        auto_ranges struct ranges ranks = {0};
        fill_at_random(&sent);
        still_json += read_report(&got, random_damage(as_json(&sent)));
        assert_in_range(got.launch, LAUNCH_PENDING, LAUNCH_FAILED);
        step_report_ranks(&got, &ranks);
        assert_in_range(ranges_size(&ranks), 0, got.tasks.count);
        assert_true(read_report(&again, as_json(&got)));
        assert_string_equal(as_json(&again), as_json(&got));
    }
    assert_in_range(still_json, 400, 1900);
}

TEST(test_a_report_from_another_release_is_read_as_far_as_it_is_understood)
{
    auto_report struct step_report report = {0};
    assert_true(read_report(&report, "{\"job\":7,\"uid\":\"me\",\"launch\":\"new\",\"gpus\":[0],"
                                     "\"told\":{},\"tasks\":[null,{\"rank\":3,\"cpus\":5}]}"));
    assert_int_equal(report.step.job, 7);
    assert_int_equal(report.launch, LAUNCH_UNCHECKED);
    assert_int_equal(report.shown.count, 0);
    assert_int_equal(report.tasks.count, 1);
    array_each (task, &report.tasks) {
        assert_int_equal(task->rank, 3);
        assert_null(task->cpus);
    }
}

TEST(test_a_world_is_named_after_its_step)
{
    assert_string_equal(step_report_world(&(struct step_report){.step.id = 2}).text, "step-2");
    assert_string_equal(step_report_world(&(struct step_report){.step.id = STEP_BATCH}).text,
                        "step-batch");
}

TEST(test_a_node_can_show_only_while_a_task_runs)
{
    struct task tasks[] = {{.ended = 1}, {.ended = 0}};
    assert_true(step_report_can_show(&(struct step_report){.tasks = {tasks, 2}}));
    assert_false(step_report_can_show(&(struct step_report){.tasks = {tasks, 1}}));
    assert_false(step_report_can_show(&(struct step_report){.tasks = {tasks, 2}, .ended = 1}));
}

static bool share_scope(struct step a, struct step b, enum severity severity)
{
    return text_equal(message_scope(&a, severity).text, message_scope(&b, severity).text);
}

TEST(test_a_failure_is_shown_once_a_step_a_warning_once_a_job_and_either_once_an_array)
{
    struct step first = {.job = 7}, second = {.job = 7, .id = 1};
    assert_false(share_scope(first, second, SEVERITY_FAIL));
    assert_true(share_scope(first, second, SEVERITY_WARN));
    assert_false(share_scope(first, (struct step){.job = 7, .restart = 1}, SEVERITY_WARN));

    struct step element = {.job = 8, .array_job = 7, .uid = 1000}, other = element;
    other.job++;
    assert_true(share_scope(element, other, SEVERITY_FAIL));
    other.uid++; /* who only claims to be in that array */
    assert_false(share_scope(element, other, SEVERITY_FAIL));
}

TEST(test_a_job_is_named_as_slurm_prints_it)
{
    static const char *const good[] = {"123", "123.0", "123.batch", "123_4", "123_0.interactive"};
    static const char *const bad[] = {"",   "0",     "-1",      "12x",       "1.",
                                      "1_", "1.2.3", "1_[2-3]", "4294967296"};
    struct job_name name;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_int_equal(job_name_parse(&name, good[i]), 0);
        assert_string_equal(job_name_text(&name).text, good[i]);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(job_name_parse(&name, bad[i]), -EINVAL);
    assert_int_equal(job_name_parse(&name, "123+1.0"), 0);
    assert_string_equal(job_name_text(&name).text, "123.0");
    assert_int_equal(job_name_parse(&name, "123.2+1"), 0);
    assert_string_equal(job_name_text(&name).text, "123.2");
    assert_int_equal(job_name_parse(&name, "123.2+"), -EINVAL);
}
