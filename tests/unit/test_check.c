/* The check framework: descriptors, private state, readings, probes and the saved state. */
#include "health/debounce.h"
#include "health/site.h"

#include "fake_node.h"

#define DEVICES 16

struct sample {
    int64_t temperatures[DEVICES];
};

static int inits, frees;

static int read_devices(int root, const char *subject, int64_t timeout, void *answer)
{
    (void)root, (void)subject, (void)timeout;
    for (int i = 0; i < DEVICES; i++)
        ((struct sample *)answer)->temperatures[i] = 40 + i;
    return 0;
}

static void example_run(struct check_pass *pass, struct check_result *result)
{
    int64_t *runs = check_data(pass);
    check_measure(result, "runs", NULL, ++*runs);
    struct probe_request request = {read_devices, "", 0, HOUR, MINUTE, sizeof(struct sample)};
    const struct probe *probe = site_probe(pass, result, &request);
    for (int i = 0; probe && i < DEVICES; i++)
        check_measure(result, "celsius", format("gpu%d", i),
                      ((const struct sample *)probe->answer)->temperatures[i]);
}

static void example_init(void *runs)
{
    *(int64_t *)runs = 100;
    inits++;
}

static void example_free(void *runs)
{
    (void)runs;
    frees++;
}

static const struct check example = {
    .name = "example",
    .codes = CHECK_CODES(CODE_HARDWARE_GPU),
    .run = example_run,
    .data_size = sizeof(int64_t),
    .init = example_init,
    .free = example_free,
};

static void run_example(struct check_state *state, struct check_result *result)
{
    struct check_pass pass = {.config = &config, .state = state};
    assert_int_equal(check_pass_open(&pass, scratch(""), scratch("")), 0);
    check_run(&example, &pass, result);
    check_pass_close(&pass);
}

TEST(test_private_state_is_set_up_once_kept_between_passes_and_freed)
{
    struct check_state own = {0};
    inits = frees = 0;
    for (int run = 1; run <= 3; run++) {
        CLEANUP(check_result_free) struct check_result result;
        run_example(&own, &result);
        assert_int_equal(check_reading(&result, "runs"), 100 + run);
    }
    assert_true(inits == 1 && frees == 0);
    check_state_free(&own);
    assert_int_equal(frees, 1);
}

TEST(test_a_probe_answers_in_its_own_type_and_every_device_reading_is_reported)
{
    struct debounced_result results[1] = {0};
    auto_json json_object *report = json_object_new_object();
    run_example(NULL, &results[0].result);
    health_readings_to_json((const struct check *const[]){&example, NULL}, results, report);
    json_object *readings = json_member(report, "readings", json_type_object);
    assert_int_equal(json_object_object_length(readings), DEVICES + 1);
    assert_int_equal(json_number(readings, "gpu15/celsius", 0), 55);
    assert_int_equal(check_reading(&results[0].result, "celsius"), -1);
    check_result_free(&results[0].result);
}

TEST(test_no_two_checks_share_a_name_or_a_code)
{
    for (size_t i = 0; i < check_count; i++) {
        assert_ptr_equal(check_find(checks[i]->name), checks[i]);
        for (const char *const *code = checks[i]->codes; *code; code++)
            assert_ptr_equal(check_for_code(*code), checks[i]);
    }
    assert_null(check_for_code(CODE_ADMIN_DRAIN));
    assert_true(check_is_shared("bigphys"));
    assert_false(check_is_shared("memory") || check_is_shared("nonsense"));
}

/* health.json in the form that version 0.1.0 writes. */
static json_object *old_saved_state(void)
{
    static const char text[] =
        "{\"format\":1,\"boot_id\":\"b\",\"ports_seen_up\":[\"mlx5_0:1\"],"
        "\"stuck\":[{\"pid\":7,\"mark\":1,\"since\":5}],\"real_memory\":1024,"
        "\"peaks\":[{\"name\":\"rate mlx5_0:1\",\"value\":200000}],\"meters\":[],"
        "\"log_position\":9,\"logbook\":[],\"checks\":[],\"findings\":["
        "{\"code\":\"bigphys.fragmented\",\"severity\":\"fail\",\"blame\":\"node\",\"summary\":"
        "\"a\"},"
        "{\"code\":\"process.stray\",\"severity\":\"warn\",\"blame\":\"job\",\"summary\":\"b\"}]}";
    return json_parse(text, strlen(text));
}

TEST(test_verdicts_saved_by_version_0_1_0_return_to_their_checks)
{
    struct debounced_result results[MAX_CHECKS] = {0};
    auto_json json_object *saved = old_saved_state();
    auto_buf struct buf restored = {0};
    health_from_json(checks, results, saved);
    for (size_t i = 0; i < check_count; i++) {
        if (results[i].known)
            buf_printf(&restored, "%s: %s\n", checks[i]->name, verdict(&results[i].result));
        check_result_free(&results[i].result);
    }
    assert_string_equal(buf_text(&restored), "bigphys: fail bigphys.fragmented/node\n"
                                             "processes: warn process.stray/job\n");
}

TEST(test_saved_state_lasts_until_a_reboot_and_the_memory_size_beyond_it)
{
    auto_json json_object *saved = old_saved_state();
    json_set_number(saved, "most_memory", 4096);
    for (int same_boot = 0; same_boot <= 1; same_boot++) {
        CLEANUP(check_state_free) struct check_state restored = {0};
        auto_json json_object *again = json_object_new_object();
        check_state_restore(&restored, checks, saved, same_boot);
        check_state_save(&restored, again);
        assert_int_equal(json_number(again, "most_memory", 0), 4096);
        assert_int_equal(json_length(json_list(again, "stuck")), same_boot);
        assert_int_equal(json_length(json_list(again, "peaks")), same_boot);
        assert_verdict(look_again("fabric", &restored, HOUR),
                       same_boot ? "fail fabric.link/node" : "skipped");
    }
}
