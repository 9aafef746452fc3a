#include "config/expected.h"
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
    blocks_each(struct mount_block, mount, &config, &mount_kind)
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
