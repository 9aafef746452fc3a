#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/io.h"
#include "node/hub_client/spool.h"
#include "proto/report.h"
#include "support.h"

#define ROOM (64 * KB)
#define auto_spool CLEANUP(spool_close)

static int64_t now;

static void start(struct spool *spool)
{
    assert_int_equal(spool_open(spool, scratch("spool"), ROOM), 0);
}

static void restart(struct spool *spool)
{
    spool_close(spool);
    start(spool);
}

static int64_t add(struct spool *spool, int id, int padding)
{
    auto_json json_object *event = json_object_new_object();
    json_set_number(event, "id", id);
    json_set_text(event, "padding", format("\n%*s", padding, ""));
    return spool_add(spool, event, now);
}

static void add_each(struct spool *spool, int first, int last, int padding)
{
    for (int id = first; id <= last; id++)
        assert_true(add(spool, id, padding) > 0);
}

/* The next batch as the hub would read it, in the member "events". */
static json_object *batch(struct spool *spool, size_t most)
{
    auto_buf struct buf body = {0};
    buf_puts(&body, "{\"events\":");
    size_t count = spool_batch(spool, most, &body);
    buf_puts(&body, "}");
    assert_in_range(body.length, 0, MAX_REQUEST_BYTES);
    json_object *report = json_parse(body.data, body.length);
    assert_non_null(report);
    assert_int_equal(json_length(json_list(report, "events")), count);
    return report;
}

/* The ids in the next batch, which must be in the order of adding: "1-3". */
static const char *batch_ids(struct spool *spool, size_t most)
{
    auto_json json_object *report = batch(spool, most);
    auto_ranges struct ranges ids = {0};
    int64_t last = 0;
    json_object *events = json_list(report, "events");
    for (size_t i = 0; i < json_length(events); i++) {
        int64_t id = json_number(json_object_array_get_idx(events, i), "id", 0);
        assert_true(id > last);
        ranges_add(&ids, (uint32_t)id, (uint32_t)id);
        last = id;
    }
    return kept(ranges_text(&ids));
}

static const char *stored(void)
{
    struct buf text = {0};
    assert_int_equal(file_read(AT_FDCWD, scratch("spool"), GB, &text), 0);
    return kept(buf_take(&text));
}

/* Writes past this size fail part of the way, as on a full disk. It binds root too. */
static void limit_files(rlim_t bytes)
{
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(test_a_batch_is_offered_again_until_it_is_acknowledged)
{
    auto_spool struct spool spool;
    start(&spool);
    assert_string_equal(batch_ids(&spool, 3), "");
    add_each(&spool, 1, 5, 0);
    assert_string_equal(batch_ids(&spool, 3), "1-3");
    assert_string_equal(batch_ids(&spool, 2), "1-2");
    spool_acknowledge(&spool);
    assert_int_equal(spool.acknowledged, 2);
    assert_string_equal(batch_ids(&spool, 9), "3-5");
}

TEST(test_an_acknowledgement_covers_only_what_was_sent)
{
    auto_spool struct spool spool;
    start(&spool);
    add_each(&spool, 1, 2, 0);
    batch_ids(&spool, 9);
    add(&spool, 3, 0);
    spool_acknowledge(&spool);
    spool_acknowledge(&spool);
    assert_string_equal(batch_ids(&spool, 9), "3");
}

TEST(test_events_keep_their_stream_and_number_over_a_restart)
{
    auto_spool struct spool spool;
    start(&spool);
    add_each(&spool, 1, 2, 0);
    const char *old_stream = format("%s", spool.stream);
    restart(&spool);
    assert_int_equal(add(&spool, 3, 0), 1);
    assert_string_not_equal(spool.stream, old_stream);

    auto_json json_object *report = batch(&spool, 9);
    for (size_t i = 0; i < 3; i++) {
        json_object *event = json_object_array_get_idx(json_list(report, "events"), i);
        assert_string_equal(json_text(event, "stream"), i < 2 ? old_stream : spool.stream);
        assert_int_equal(json_number(event, "number", 0), i % 2 + 1);
    }
}

TEST(test_an_earlier_streams_numbers_acknowledge_nothing_of_this_one)
{
    auto_spool struct spool spool;
    start(&spool);
    add_each(&spool, 1, 2, 0);
    restart(&spool);
    add(&spool, 3, 0);
    batch_ids(&spool, 2);
    spool_acknowledge(&spool);
    assert_int_equal(spool.acknowledged, 0);
}

TEST(test_the_file_is_emptied_once_all_is_acknowledged)
{
    auto_spool struct spool spool;
    start(&spool);
    add_each(&spool, 1, 2, 0);
    batch_ids(&spool, 9);
    spool_acknowledge(&spool);
    assert_string_equal(stored(), "rollcall-spool 1\n");
    add(&spool, 3, 0);
    restart(&spool);
    assert_string_equal(batch_ids(&spool, 9), "3");
}

TEST(test_a_crash_at_any_byte_loses_only_the_torn_event)
{
    auto_spool struct spool spool;
    start(&spool);
    add(&spool, 1, 0);
    size_t whole = strlen(stored());
    add(&spool, 2, 0);
    const char *text = stored();
    for (size_t length = whole; length < strlen(text); length++) {
        scratch_write_bytes("spool", text, length);
        restart(&spool);
        add(&spool, 3, 0);
        restart(&spool);
        assert_string_equal(batch_ids(&spool, 9), "1,3");
    }
}

TEST(test_lines_that_are_not_events_are_passed_over)
{
    static const char text[] = "rollcall-spool 1\n{\"id\":1}\n\0\0\0\n\n[2]\n{\"id\":3}\n";
    auto_spool struct spool spool;
    scratch_write_bytes("spool", text, sizeof text - 1);
    start(&spool);
    assert_string_equal(batch_ids(&spool, 9), "1,3");
}

TEST(test_a_spool_of_the_first_release_is_sent_and_decoded_whole)
{
    auto_buf struct buf text = {0};
    auto_spool struct spool spool;
    assert_int_equal(file_read(AT_FDCWD, SOURCE_DIR "/tests/system/format-1/spool", MB, &text), 0);
    scratch_write("spool", buf_text(&text));
    start(&spool);
    assert_string_equal(stored(), buf_text(&text));

    auto_json json_object *body = batch(&spool, MAX_REPORT_EVENTS);
    struct node_report report = {0};
    json_set_text(body, "node", "n1");
    assert_int_equal(codec_decode(&node_report_schema, &report, body, NULL), 0);
    assert_int_not_equal(report.events.count, 0);
    assert_int_equal(report.events.count, spool.count);
    array_each (event, &report.events) {
        auto_json json_object *again = node_event_encode(event);
        assert_true(json_object_equal(again, event->source));
    }
    codec_free(&node_report_schema, &report);
}

TEST(test_a_file_of_a_later_format_is_refused_and_left_alone)
{
    static const char *const texts[] = {"rollcall-spool 2\nnew\n", "rollcall-spool 10\n{}\n"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        struct spool spool;
        scratch_write("spool", texts[i]);
        assert_int_equal(spool_open(&spool, scratch("spool"), ROOM), -EPROTO);
        spool_close(&spool);
        assert_string_equal(stored(), texts[i]);
    }
}

TEST(test_a_full_spool_stays_within_its_limit_and_keeps_the_newest)
{
    auto_spool struct spool spool;
    start(&spool);
    for (int id = 1; id <= 300; id++) {
        add(&spool, id, 1000);
        assert_in_range(strlen(stored()), 0, ROOM);
    }
    assert_in_range(spool.bytes, ROOM / 2, ROOM);
    const char *newest = format("%zu-300", 301 - spool.count);
    assert_string_equal(batch_ids(&spool, 300), newest);
    restart(&spool);
    assert_string_equal(batch_ids(&spool, 300), newest);
}

TEST(test_overflowing_while_a_batch_is_away_loses_no_newer_event_to_its_acknowledgement)
{
    auto_spool struct spool spool;
    start(&spool);
    add_each(&spool, 1, 5, 1000);
    batch_ids(&spool, 5);
    add_each(&spool, 6, 100, 1000);
    size_t count = spool.count;
    spool_acknowledge(&spool);
    assert_int_equal(spool.count, count);
}

TEST(test_a_hub_that_keeps_up_loses_nothing_though_the_spool_is_never_empty)
{
    auto_spool struct spool spool;
    start(&spool);
    add(&spool, 1, 1000);
    for (int id = 1; id <= 200; id++) {
        add(&spool, id + 1, 1000);
        assert_string_equal(batch_ids(&spool, 1), format("%d", id));
        spool_acknowledge(&spool);
        assert_in_range(strlen(stored()), 0, ROOM);
    }
}

TEST(test_no_batch_is_larger_than_the_hub_takes)
{
    auto_spool struct spool spool;
    assert_int_equal(spool_open(&spool, scratch("spool"), 16 * MB), 0);
    assert_int_equal(add(&spool, 1, MAX_REQUEST_BYTES), -EMSGSIZE);
    add_each(&spool, 2, 6, 900 * KB);
    assert_string_equal(batch_ids(&spool, 9), "2-3");
}

TEST(test_events_live_in_memory_until_the_file_can_be_made)
{
    auto_spool struct spool spool;
    assert_int_equal(spool_open(&spool, scratch("later/spool"), ROOM), 0);
    add_each(&spool, 1, 200, 1000);
    assert_in_range(spool.bytes, ROOM / 2, ROOM);
    scratch_mkdir("later");
    now += MINUTE;
    add(&spool, 201, 0);
    const char *newest = format("%zu-201", 202 - spool.count);
    spool_close(&spool);
    assert_int_equal(spool_open(&spool, scratch("later/spool"), ROOM), 0);
    assert_string_equal(batch_ids(&spool, 300), newest);
}

TEST(test_a_disk_that_was_full_for_a_while_loses_nothing)
{
    auto_spool struct spool spool;
    start(&spool);
    limit_files(2500);
    for (int id = 1; id <= 5; id++)
        add(&spool, id, 1000);
    limit_files(RLIM_INFINITY);
    assert_string_equal(batch_ids(&spool, 9), "1-5");
    add(&spool, 6, 0);
    restart(&spool);
    assert_string_equal(batch_ids(&spool, 9), "1-6");
}

TEST(test_a_full_disk_is_tried_again_after_a_while_and_not_with_each_event)
{
    auto_spool struct spool spool;
    start(&spool);
    limit_files(2500);
    for (int id = 1; id <= 5; id++)
        add(&spool, id, 1000);
    limit_files(RLIM_INFINITY);
    const char *before = stored();
    add_each(&spool, 6, 100, 1000);
    assert_string_equal(stored(), before);
    assert_in_range(spool.bytes, ROOM / 2, ROOM);

    now += 10 * SECOND;
    add(&spool, 101, 0);
    assert_contains(stored(), "\"id\":100,");
    add(&spool, 102, 0);
    assert_contains(stored(), "\"id\":102,");
}
