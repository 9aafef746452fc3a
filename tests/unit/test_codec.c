/* The table-driven codec, and the tables of what crosses between programs. */
#include "proto/command.h"
#include "proto/report.h"
#include "proto/slurm.h"
#include "support.h"

static const struct schema *const schemas[] = {&node_report_schema,     &heartbeat_schema,
                                               &heartbeat_reply_schema, &node_answer_schema,
                                               &slurm_request_schema,   &slurm_reply_schema};

static void fill(const struct schema *schema, void *value);

static void fill_items(const struct field *field, void *member)
{
    struct {
        char *at;
        size_t count;
    } array = {0};
    for (uint32_t left = random_below(4); left; left--)
        fill(field->schema, array_grow(&array.at, &array.count, field->schema->size));
    memcpy(member, &array, sizeof array);
}

static void fill_number(const struct field *field, void *member)
{
    int64_t number = field->names   ? random_below((uint32_t)field->name_count)
                     : field->limit ? random_below((uint32_t)field->limit)
                                    : random_below(INT32_MAX) + 1;
    if (field->size == sizeof number)
        *(int64_t *)member = number;
    else
        *(int *)member = (int)number;
}

/* Gives every field a random value that is within its limits. */
static void fill(const struct schema *schema, void *value)
{
    for (size_t i = 0; i < schema->count; i++) {
        const struct field *field = &schema->at[i];
        void *member = (char *)value + field->offset;
        enum field_type type = field->type;
        if (type == FIELD_NUMBER || type == FIELD_ENUM)
            fill_number(field, member);
        else if (type == FIELD_FLAG)
            *(bool *)member = random_below(2);
        else if (type == FIELD_PRESENT)
            *(bool *)member = true;
        else if (type == FIELD_TEXT && (schema->count == 2 || field->required || random_below(4)))
            *(char **)member = text_format("\"größe\" \\ %u", random_below(UINT32_MAX));
        else if (type == FIELD_CHARS)
            snprintf(member, field->size, "%u", random_below(100));
        else if (type == FIELD_RANGES)
            ranges_add(member, random_below(8), 8 + random_below(8));
        else if (type == FIELD_NAMES && random_below(2))
            names_printf(member, "name %u", random_below(100));
        else if (type == FIELD_FINDINGS && random_below(2))
            findings_add(member, CODE_MEMORY_LOW, SEVERITY_FAIL, BLAME_NODE, "it is low");
        else if (type == FIELD_STEP)
            *(struct step *)member = (struct step){.job = 1 + random_below(100)};
        else if (type == FIELD_STRUCT)
            fill(field->schema, member);
        else if (type == FIELD_LIST || type == FIELD_MAP)
            fill_items(field, member);
    }
}

static const char *random_message(const struct schema *schema)
{
    auto_free void *value = xcalloc(1, schema->size);
    fill(schema, value);
    const char *text = kept(codec_print(schema, value));
    codec_free(schema, value);
    return text;
}

static struct codec_error error;

static int parse(const struct schema *schema, void *value, const char *text)
{
    return codec_parse(schema, value, &(struct buf){(char *)text, strlen(text)}, &error);
}

/* Decodes and encodes again. NULL if it is refused. */
static const char *reencoded(const struct schema *schema, const char *text)
{
    auto_free void *value = xcalloc(1, schema->size);
    const char *again = parse(schema, value, text) == 0 ? kept(codec_print(schema, value)) : NULL;
    codec_free(schema, value);
    return again;
}

TEST(test_any_message_survives_encoding)
{
    for (size_t i = 0; i < 100 * COUNT(schemas); i++) {
        const struct schema *schema = schemas[i % COUNT(schemas)];
        const char *text = random_message(schema);
        assert_string_equal(text_or(reencoded(schema, text), error.text), text);
    }
}

TEST(test_a_damaged_message_is_refused_or_decodes_to_one_that_survives_encoding)
{
    int accepted = 0;
    for (size_t i = 0; i < 300 * COUNT(schemas); i++) {
        const struct schema *schema = schemas[i % COUNT(schemas)];
        const char *text = reencoded(schema, random_damage(random_message(schema)));
        accepted += text != NULL;
        if (text)
            assert_string_equal(text_or(reencoded(schema, text), error.text), text);
    }
    assert_in_range(accepted, 100, 1700);
}

static const char *report_error(const char *events)
{
    assert_null(reencoded(&node_report_schema, format("{\"node\":\"n1\",\"events\":%s}", events)));
    return error.text;
}

#define STALL "{\"type\":\"stall\",\"stream\":\"s\",\"number\":1}"

TEST(test_an_error_names_the_field)
{
    assert_string_equal(report_error("5"), "\"events\" is not a JSON array");
    assert_string_equal(report_error("[7]"), "\"events[0]\" is not a JSON object");
    assert_string_equal(report_error("[" STALL ",{\"type\":\"health\"}]"),
                        "\"events[1].stream\" is missing");
    assert_string_equal(report_error("[{\"type\":\"health\",\"stream\":\"s\",\"number\":1}]"),
                        "\"events[0].findings\" is missing");
    assert_string_equal(report_error("[{\"type\":\"x\",\"stream\":\"s\",\"number\":0}]"),
                        "\"events[0].number\" is out of range");
    assert_string_equal(report_error(format("[{\"type\":\"x\",\"stream\":\"%065d\"}]", 0)),
                        "\"events[0].stream\" is longer than 64 bytes");
    auto_buf struct buf many = {0};
    for (int i = 0; i < MAX_REPORT_EVENTS; i++)
        buf_puts(&many, STALL ",");
    assert_string_equal(report_error(format("[%s" STALL "]", many.data)),
                        "\"events\" has more than 256 items");
}

TEST(test_what_a_later_release_adds_is_passed_over)
{
    assert_string_equal(
        reencoded(&heartbeat_reply_schema,
                  "{\"wind\":[1],\"orders\":[{\"type\":\"levitate\"},{\"kind\":1},\"rest\","
                  "{\"type\":\"check\",\"request\":77,\"thoroughly\":true}]}"),
        "{\"orders\":[{\"type\":\"unknown\"},{\"type\":\"check\",\"request\":77}]}");
}

TEST(test_an_optional_field_gets_its_default_or_is_cut_to_its_limit)
{
    CLEANUP(heartbeat_free) struct heartbeat beat = {0};
    assert_int_equal(parse(&heartbeat_schema, &beat,
                           "{\"node\":\"n1\",\"wait\":999999999,\"clock\":\"noon\","
                           "\"readings\":{\"a\":3,\"b\":{}}}"),
                     0);
    assert_int_equal(beat.wait, MAX_HEARTBEAT_WAIT);
    assert_int_equal(beat.clock, -1);
    assert_true(beat.readings.present);
    assert_int_equal(node_readings_get(&beat.readings, "a", -1), 3);
    assert_int_equal(node_readings_get(&beat.readings, "b", -1), -1);
}

TEST(test_no_limit_refuses_or_drops_a_fail)
{
    struct node_event sent = {.type = EVENT_HEALTH, .stream = xstrdup("s")}, got = {0};
    for (int i = 0; i < 2 * MAX_READINGS; i++) {
        findings_add(&sent.health.findings, CODE_MEMORY_LOW, SEVERITY_WARN, BLAME_NODE, "%d", i);
        *array_push(&sent.health.readings) = (struct node_reading){text_format("r%d", i), i};
    }
    findings_add(&sent.health.findings, CODE_MEMORY_LOW, SEVERITY_FAIL, BLAME_NODE, "the last");
    sent.health.cpu_flags = text_format("%0100000d", 0);
    sent.health.readings.present = true;
    auto_json json_object *json = node_event_encode(&sent);
    assert_int_equal(codec_decode(&node_event_schema, &got, json, NULL), 0);
    assert_true(findings_reach(&got.health.findings, SEVERITY_FAIL));
    assert_int_equal(got.health.readings.count, MAX_READINGS);
    codec_free(&node_event_schema, &sent);
    codec_free(&node_event_schema, &got);
}

#define FINDING                                                                                    \
    "{\"code\":\"memory.low\",\"severity\":\"fail\",\"blame\":\"node\",\"summary\":\"low\","       \
    "\"advice\":\"\",\"nodes\":\"\",\"ranks\":\"0\",\"evidence\":{\"since\":5}}"

TEST(test_the_events_of_version_0_1_0_decode_whole)
{
    static const char *const events[] = {
        "{\"boot_id\":\"b\",\"shape\":\"0,1\",\"cpu_model\":\"x\",\"cpu_flags\":\"avx2\","
        "\"traits\":{\"cpus\":2,\"kernel\":\"6.1\"},\"mounts\":[\"/home\"],\"findings\":[" FINDING
        "],\"checks\":[{\"name\":\"memory\",\"status\":\"fail\",\"detail\":\"low\"}],"
        "\"readings\":{\"a\":3},\"type\":\"health\",\"time\":5,\"stream\":\"s\",\"number\":1}",
        "{\"job\":7,\"restart\":0,\"id\":1,\"uid\":0,\"node_count\":2,\"program\":\"app\","
        "\"nodelist\":\"n[1-2]\",\"world\":\"step-1\",\"launch\":\"doubted\",\"ended\":9,"
        "\"libraries\":3,\"mpi\":1,\"proxy\":1,\"guest\":1,\"memory_available\":0,\"overcommit\":2,"
        "\"alive_at\":8,\"holding\":4,\"resumed\":1,\"surveyed\":6,\"tracked\":1,\"lost_world\":11,"
        "\"lost_among\":2,\"lost_spread\":1,\"unwatched\":2,\"tasks\":[{\"rank\":0,\"cpus\":\"0\","
        "\"status\":4,\"ended\":8}],\"lost\":[{\"rank\":1,\"cpus\":null,\"status\":11,\"ended\":7}]"
        ",\"findings\":[" FINDING "],\"told\":[\"memory.low\"],\"builds\":[\"0badcafe app\"],"
        "\"seats\":[{\"rank\":0}],\"faults\":{\"findings\":[" FINDING "]},\"type\":\"part\","
        "\"time\":5,\"stream\":\"s\",\"number\":2}",
        "{\"job\":7,\"type\":\"stall\",\"time\":5,\"stream\":\"s\",\"number\":3}"};
    for (size_t i = 0; i < COUNT(events); i++) {
        auto_json json_object *stored = json_parse(events[i], strlen(events[i]));
        struct node_event event = {0};
        assert_int_equal(codec_decode(&node_event_schema, &event, stored, NULL), 0);
        auto_json json_object *again = node_event_encode(&event);
        assert_true(json_object_equal(stored, again));
        codec_free(&node_event_schema, &event);
    }
}

static bool merge(struct slurm_view *view, const char *text)
{
    struct slurm_view update = {0};
    assert_int_equal(parse(&slurm_view_schema, &update, text), 0);
    bool changed = slurm_view_merge(view, &update);
    codec_free(&slurm_view_schema, &update);
    return changed;
}

TEST(test_slurms_view_keeps_the_parts_that_a_reply_leaves_out)
{
    const char *nodes =
        "{\"nodes\":[{\"names\":\"n[1-3]\"}],\"hosts\":{\"z\":\"n1\",\"a\":\"n2\"}}";
    struct slurm_view view = {0};
    assert_true(merge(&view, nodes));
    assert_true(merge(&view, "{\"partitions\":[{\"name\":\"p\"}],\"public\":{\"jobs\":true}}"));
    assert_false(merge(&view, nodes));
    assert_false(merge(&view, "{}"));
    assert_true(view.settings.public.jobs && !view.settings.public.nodes);
    assert_string_equal(slurm_view_node_of(&view, "z"), "n1");
    assert_null(slurm_view_node_of(&view, "n3"));
    assert_string_equal(slurm_view_host_of(&view, "n2"), "a");
    assert_true(merge(&view, "{\"partitions\":[]}"));
    assert_int_equal(view.partitions.count, 0);
    codec_free(&slurm_view_schema, &view);
}
