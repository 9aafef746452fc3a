#include "hub/notify/notice.h"
#include "support.h"

#define GAP "\xe2\x80\x8b"

static struct notice notice;
static json_object *message;

static void add(const char *verb, const char *nodes, const char *code, const char *reason)
{
    notice_add(&notice, &(struct notice_item){verb, nodes, code, reason, "rollcall"});
}

/* For n[1-8] in the modules m1 and m2, and n9 in none. Gives the lines after the heading. */
static const char *finish(void)
{
    struct cluster cluster = {0};
    for (size_t i = 0; i < 9; i++) {
        struct node *node = array_push(&cluster.nodes);
        text_set(node->name, format("n%zu", i + 1));
        node->module = i < 8 ? i / 4 : NO_MODULE;
        if (i == 0 || i == 4)
            text_set(array_push(&cluster.modules)->name.text, format("m%zu", i / 4 + 1));
        if (i < 8)
            indexes_add(&cluster.modules.at[i / 4].members, i);
    }
    json_drop(&message);
    message = notice_finish(&notice, &cluster, "head");
    cluster_free(&cluster);
    assert_non_null(text_after(json_text(message, "text"), "Rollcall on head at "));
    return strchr(json_text(message, "text"), '\n') + 1;
}

TEST(test_the_nodes_of_a_module_share_one_line)
{
    for (int i = 5; i <= 8; i++)
        add("return", format("n%d", i), "fabric.link", "passed its checks for 5 min");
    assert_string_equal(
        finish(),
        "Returned n[5-8] (all of module m2): passed its checks for 5 min [fabric.link]\n");
    json_object *event = json_object_array_get_idx(json_list(message, "events"), 0);
    assert_string_equal(json_text(event, "nodes"), "n[5-8]");
    assert_string_equal(json_text(event, "modules"), "m2");
}

TEST(test_one_nodes_numbers_are_not_passed_off_as_all_of_theirs)
{
    add("drain", "n1", "memory.low", "rollcall: memory.low: 100 MB is available");
    add("drain", "n5", "memory.low", "rollcall: memory.low: 7 MB is available");
    add("drain", "n9", "fabric.link", "rollcall: fabric.link: a port is down");
    assert_string_equal(finish(), "Drained n[1,5] (in modules m[1-2]); on n1, for one: 100 MB is "
                                  "available [memory.low]\n"
                                  "Drained n9: a port is down [fabric.link]\n");
}

TEST(test_a_nodes_last_line_is_its_latest_news)
{
    add("drain", "n9", "memory.low", "low");
    add("return", "n9", "memory.low", "well");
    add("drain", "n9", "memory.low", "low");
    assert_string_equal(finish(), "Drained n9: low [memory.low]\nReturned n9: well [memory.low]\n"
                                  "Drained n9: low [memory.low]\n");
}

TEST(test_a_dry_run_and_a_failure_are_never_reported_as_done)
{
    notice_add(&notice,
               &(struct notice_item){"drain", "n9", NULL, "low", "rollcall", .dry_run = true});
    notice_add(&notice, &(struct notice_item){"drain", "n9", NULL, "low", "rollcall",
                                              "Invalid user id", .failed = true});
    add("mute", "n9", NULL, "muted");
    assert_string_equal(finish(), "[dry run] Would drain n9: low\n"
                                  "Failed to drain n9: low; Invalid user id\n");
}

TEST(test_a_flood_is_cut_short_in_words_and_whole_in_json)
{
    for (int i = 0; i < NOTICE_LINES + 5; i++)
        add("drain", "n9", format("script.s%d", i), "fails");
    assert_contains(finish(), "[script.s19]\nAnd 5 more");
    assert_int_equal(json_length(json_list(message, "events")), NOTICE_LINES + 5);
}

TEST(test_a_users_words_can_neither_ping_nor_link_nor_start_a_line)
{
    add("drain", "n9", NULL, "<!here> & @all #ops [x](http://a.example) 1.5 GB\n~!id");
    assert_string_equal(strchr(finish(), '\n'), "\n");
    auto_json json_object *chat = notice_for_chat(message);
    assert_contains(json_text(chat, "text"),
                    "&lt;!here&gt; &amp; @" GAP "all #" GAP "ops [x]" GAP "(http:" GAP "//a." GAP
                    "example) 1.5 GB\\x0a~" GAP "!id\n");
}

TEST(test_retries_slow_down_to_a_limit)
{
    assert_int_equal(notice_backoff(1), SECOND);
    assert_int_equal(notice_backoff(4), 8 * SECOND);
    assert_int_equal(notice_backoff(100000), 5 * MINUTE);
}
