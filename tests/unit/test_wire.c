/* Findings on their way: over the local socket, and as JSON. */
#include "ipc/message.h"
#include "proto/json.h"
#include "support.h"

static void add_random_findings(struct findings *list)
{
    for (uint32_t left = 1 + random_below(3); left; left--) {
        struct finding *finding =
            findings_add(list, "launch.corrupt", random_below(3), random_below(5), "%s",
                         random_damage("größe = \"5\" \\ 100%"));
        finding_set_subject(finding, random_damage("libm.so"));
        finding_advise_lines(finding, random_damage("One.\nfinding=Two."));
        finding_set_ranks(
            finding, &(struct ranges){&(struct range){4, 4 + random_below(3)}, random_below(2)});
        finding_set_text(finding, "text", random_damage("12"));
        finding_set_number(finding, "number", ((int64_t)random_below(100) - 50) * GB);
    }
}

static const char *as_json(const struct findings *list)
{
    auto_json json_object *object = json_object_new_object();
    json_set_findings(object, list);
    return format("%s", json_write(object));
}

static void write_message(const struct findings *list, struct buf *out)
{
    auto_buf struct buf fields = {0};
    fields_put(&fields, "from_a_later_release", "a=b");
    fields_put_number(&fields, "id", 7);
    fields_put_findings(&fields, list);
    message_write(out, MESSAGE_SAY, &fields);
}

TEST(test_a_finding_has_the_documented_json_form)
{
    auto_findings struct findings list = {0};
    struct finding *finding = findings_add(&list, "a.b", SEVERITY_FAIL, BLAME_JOB, "./x");
    finding_set_nodes(finding, "n[3,7]");
    finding_set_text(finding, "library", "libm.so");
    assert_string_equal(as_json(&list),
                        "{\"findings\":[{\"code\":\"a.b\",\"severity\":\"fail\",\"blame\":\"job\","
                        "\"summary\":\"./"
                        "x\",\"advice\":\"\",\"nodes\":\"n[3,7]\",\"ranks\":\"\",\"evidence\":{"
                        "\"library\":\"libm.so\"}}]}");
}

TEST(test_any_finding_survives_json)
{
    for (int i = 0; i < 300; i++) {
        auto_findings struct findings sent = {0}, got = {0};
        add_random_findings(&sent);
        finding_set_nodes(sent.at, "n[1-2]");
        const char *text = as_json(&sent);
        auto_json json_object *object = json_parse(text, strlen(text));
        json_findings(object, &got);
        assert_string_equal(as_json(&got), text);
    }
}

TEST(test_only_one_whole_object_is_json)
{
    static const char *const bad[] = {"",
                                      "[]",
                                      "null",
                                      "{",
                                      "{} x",
                                      "{}{}",
                                      "{\"a\":\"\xff\"}",
                                      "{\"a\":[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]}"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_null(json_parse(bad[i], strlen(bad[i])));
    auto_json json_object *object = json_parse("{}\n", 3);
    assert_non_null(object);
}

TEST(test_damaged_json_gives_only_printable_findings)
{
    for (int i = 0; i < 500; i++) {
        auto_findings struct findings sent = {0}, got = {0};
        add_random_findings(&sent);
        const char *text = random_damage(as_json(&sent));
        auto_json json_object *object = json_parse(text, strlen(text));
        json_findings(object, &got);
        array_each (finding, &got)
            assert_null(strpbrk(finding->summary, "\n\r\t"));
    }
}

TEST(test_any_finding_survives_the_local_socket)
{
    for (int i = 0; i < 300; i++) {
        auto_findings struct findings sent = {0}, got = {0};
        auto_buf struct buf bytes = {0};
        struct message message;
        add_random_findings(&sent);
        write_message(&sent, &bytes);
        assert_int_equal(
            message_parse(bytes.data, random_below((uint32_t)bytes.length), MB, &message), 0);
        assert_int_equal(message_parse(bytes.data, bytes.length, MB, &message), bytes.length);
        assert_int_equal(message_number(&message, "id", 0), 7);
        assert_null(message_text(&message, "i"));
        message_findings(&message, 3, &got);
        assert_string_equal(as_json(&got), as_json(&sent));
    }
}

TEST(test_a_message_too_long_unended_or_of_another_version_is_refused)
{
    auto_buf struct buf bytes = {0};
    struct message message;
    write_message(&(struct findings){0}, &bytes);
    assert_int_equal(message_parse(bytes.data, bytes.length, 4, &message), -EMSGSIZE);
    bytes.data[bytes.length - 1] = 'x';
    assert_int_equal(message_parse(bytes.data, bytes.length, MB, &message), -EBADMSG);
    bytes.data[0]++;
    assert_int_equal(message_parse(bytes.data, bytes.length, MB, &message), -EPROTO);
}

TEST(test_a_damaged_message_is_read_within_its_bounds)
{
    for (int i = 0; i < 500; i++) {
        auto_findings struct findings sent = {0}, got = {0};
        auto_buf struct buf bytes = {0};
        struct message message;
        add_random_findings(&sent);
        write_message(&sent, &bytes);
        auto_free char *exact = memcpy(malloc(bytes.length), bytes.data, bytes.length);
        for (int hits = 0; hits < 5; hits++)
            exact[random_below((uint32_t)bytes.length)] =
                (char)(random_below(2) * random_below(256));
        int size = message_parse(exact, bytes.length, MB, &message);
        assert_true(size <= (int)bytes.length);
        if (size > 0)
            message_findings(&message, 2, &got);
        assert_in_range(got.count, 0, 2);
    }
}
