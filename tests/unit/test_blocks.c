#include "config/expected.h"
#include "config/review.h"
#include "support.h"

static const char *refusal(const char *text)
{
    struct buf error = {0};
    config_free(&config);
    config_parse(&config, "f", text, strlen(text), &error);
    return kept(buf_take(&error));
}

static const char *mounts_of(const char *node)
{
    struct buf text = {0};
    blocks_select(&config, node);
    blocks_each (struct mount_block, mount, &config, &mount_kind)
        buf_printf(&text, "%s:%s ", mount->block.title, text_or(mount->type, ""));
    return kept(buf_take(&text));
}

TEST(test_the_last_block_that_covers_a_node_counts)
{
    configure("mount /home/ { type = nfs* }\nmodule m { nodes = n1 }\n"
              "MOUNT \"/my data\"\n{\n nodes = n[1-2],gpu*\n}\n"
              "mount /home {\n nodes = r[1-2]n?\n type = gpfs # new\n}\nhub = head\n");
    assert_string_equal(mounts_of("n2"), "/home:nfs* /my data: ");
    assert_string_equal(mounts_of("gpu17"), "/home:nfs* /my data: ");
    assert_string_equal(mounts_of("n21"), "/home:nfs* ");
    assert_string_equal(mounts_of("r2n5"), "/home:gpfs ");
}

TEST(test_a_wrong_block_is_refused_with_its_line_and_cause)
{
    static const char *const cases[][2] = {
        {"\nmount home {\n\n}", "f:2: mount \"home\" must be a path"},
        {"mount /a {\n fre_min = 1G\n}", "f:2: unknown key \"fre_min\" in mount /a; did you"},
        {"\nmuont /a { }", "f:2: unknown key \"muont\"; did you mean \"mount\""},
        {"mount /a {\ntype = a\ntype = b\n}", "f:3: type was already set on line 2"},
        {"mount /a { type = nfs source = b }", "each key takes a line of its own"},
        {"mount /a {\nmount /b { }", "f:1: this \"{\" is never closed"},
        {"service sshd\nhub = head", "f:1: a block needs its { }"},
        {"module m { nodes = n1 }\nscript a {\n}", "f:2: script a has no command"},
        {"script a { command = A=1 nhc }", "full path"},
        {"link ib0 { rate = 100 }", "a rate with its unit"},
        {"file /a { mode = 0999 }", "octal"},
        {"link a { nodes = n[1- }", "must be a hostlist"},
        {"hardware a { load_max = 1,5 }", "a number"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_contains(refusal(cases[i][0]), cases[i][1]);
}

TEST(test_damaged_blocks_are_read_or_refused_with_a_line)
{
    for (int i = 0; i < 2000; i++) {
        const char *why = refusal(random_damage("mount /a {\n nodes = n*\n free_min = 2%\n}\n"
                                                "script b { command = A='b c' /bin/d }\n"));
        assert_true(!why || !*why || text_after(why, "f:"));
    }
}

static const char *replaced(const char *text)
{
    auto_names struct names warnings = {0};
    configure(text);
    review_replaced_blocks(&config, &warnings);
    assert_true(warnings.count <= 1);
    return format("%s", warnings.count ? warnings.at[0] : "");
}

TEST(test_a_block_that_later_ones_replace_everywhere_is_reported_with_their_lines)
{
    assert_contains(replaced("hardware all { cpus = 999 }\nhardware all { memory = 1T }"),
                    ":1: hardware all applies to no node: it is replaced by the block on line 2");
    assert_contains(replaced("mount /a { nodes = n1 }\n\nmount /a/ { }"), "on line 3");
    assert_contains(replaced("link a { nodes = gpu1? }\nlink a { nodes = gpu* }"), "on line 2");
    assert_contains(replaced("file /a { }\nfile /a { nodes = * }"), "on line 2");
    assert_contains(replaced("service a { nodes = n[1-4] }\nservice a { nodes = n[1-2] }\n"
                             "service a { nodes = n[3-9] }"),
                    "on lines 2, 3");
}

TEST(test_a_rule_with_exceptions_is_not_reported)
{
    assert_string_equal(replaced("link a { }\nlink a { nodes = n* }\nlink b { }\nservice a { }"),
                        "");
    assert_string_equal(replaced("link a { nodes = n* }\nlink a { nodes = n? }"), "");
    assert_string_equal(replaced("link a { nodes = n[1-3] }\nlink a { nodes = n[1-2] }"), "");
}

TEST(test_a_block_for_nodes_that_do_not_exist_is_reported)
{
    auto_names struct names known = {0}, warnings = {0};
    hostlist_expand(&known, "n[01-04]");
    configure("link a { nodes = n0* }\nlink b { nodes = n[1-4] }\nlink c { }");
    review_unmatched_blocks(&config, &known, &warnings);
    assert_int_equal(warnings.count, 1);
    assert_contains(warnings.at[0], ":2: link b applies to no node: Slurm has none named n[1-4]");
}

TEST(test_a_node_is_shown_only_the_blocks_that_it_is_held_to)
{
    auto_buf struct buf text = {0};
    configure("hardware a { cpus = 8 }\nhardware a {\n nodes = g*\n GPUS = 4\n}");
    review_node(&config, "g1", &text);
    assert_string_equal(buf_text(&text), "g1 is held to the built-in checks, and to these blocks:\n"
                                         "  line 2: hardware a\n      gpus = 4\n"
                                         "      tolerance = 5% (default)\n");
}
