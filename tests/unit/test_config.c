#include "config/modules.h"
#include "support.h"

/* The error, or "" if the text is accepted. */
static const char *error_of(const char *text)
{
    struct buf error = {0};
    config_free(&config);
    int result = config_parse(&config, "site.conf", text, strlen(text), &error);
    assert_int_equal(result, error.length ? -EINVAL : 0);
    return kept(buf_take(&error));
}

static const char *module_of(const char *node)
{
    struct module_finder finder;
    module_finder_open(&finder, &config);
    const char *name = format("%s", module_find(&finder, node).text);
    module_finder_close(&finder);
    return name;
}

TEST(test_every_default_is_valid_and_draining_waits_for_the_admins_word)
{
    for (size_t i = 0; i < config_key_count; i++)
        if (config_keys[i].standard)
            assert_string_equal(
                error_of(format("%s = %s", config_keys[i].name, config_keys[i].standard)), "");
    configure("");
    assert_int_equal(config.drain, DRAIN_DRY_RUN);
    assert_false(config.tracker);
    assert_int_equal(config.hold, 5 * MINUTE);
}

TEST(test_the_same_settings_written_untidily_mean_the_same)
{
    static const char *const texts[] = {
        "hub = head:99\ndrain = on\nbigphys_need = 200M\nmodule m1 {\n nodes = n[1,3]\n}\n",
        "hub = head:99\r\ndrain = on\r\nbigphys_need = 200M\r\nmodule m1 {\r\nnodes = "
        "n[1,3]\r\n}\r\n",
        "\xef\xbb\xbfhub = head:99\ndrain = on\nmodule m1 { nodes = n1, n3 }\nbigphys_need = 200M",
        "# old\rhub = head:99\rdrain = on\r\rbigphys_need = 200M\rmodule m1 {\rnodes = n[1,3]\r}\r",
        "HUB=head:99\nDrain=ON\nBigPhys_Need=200mb\nMODULE m1{NODES=n[1,3]}",
        "# it's {\n\n\thub\t=  \"head:99\" # a = b\ndrain = 'yes'  \nbigphys_need = 200 MB#\n"
        "module \"m1\"\n{\nnodes = \"n[1, 3]\"\n}\ndrain = yes\n"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        configure(texts[i]);
        assert_string_equal(kept(config_hub_url(&config)), "https://head:99");
        assert_int_equal(config.drain, DRAIN_ON);
        assert_int_equal(config.bigphys_need, 200 * MB);
        assert_string_equal(module_of("n3"), "m1");
        assert_string_equal(module_of("n2"), "");
    }
    assert_string_equal(error_of("\xef\xbb\xbf"), "");
}

TEST(test_every_error_names_file_line_and_cause)
{
    static const char *const mistakes[][2] = {
        {"hold = 5", "with its unit"},
        {"hold =", "with its unit"},
        {"hold = -1s", "with its unit"},
        {"heartbeat = 1ms", "at least 200 ms"},
        {"spool_max = 2G", "at most"},
        {"drain = maybe", "on, off or dry-run"},
        {"tracker = 2", "on or off"},
        {"drain_limit = 120%", "0% to 100%"},
        {"memory_min = lots", "a size or a share"},
        {"hub = head:99999", "HOST:PORT"},
        {"hub =\xc2\xa0head", "no-break space"},
        {"hub = http://head", "HOST:PORT"},
        {"state_dir = here", "starts with /"},
        {"module_pattern = ^r[0-9]+", "in ( )"},
        {"module_pattern = ^(r\\d+)n", "[0-9] in place of"},
        {"admins = alice,\xc2\xa0root", "plain spaces"},
        {"admins = “alice”", "only commas"},
        {"drain_partitions = batch; debug", "only commas"},
        {"message_users = [alice, bob]", "only commas"},
        {"hub = \"head", "quote"},
        {"// hub", "starts with #"},
        {"keep = 2d", "already set on line"},
        {"hlod = 5m", "did you mean \"hold\""},
        {"drain-limit = 5%", "did you mean \"drain_limit\""},
        {"modul m1 { nodes = n1 }", "did you mean \"module\""},
        {"module m1 { node = n1 }", "did you mean \"nodes\""},
        {"module m1 { }", "has no nodes"},
        {"module m1 { nodes = n[4-1] }", "hostlist"},
        {"module m1 { nodes = n[1-999999] }", "more than"},
        {"module m1 {", "never closed"},
        {"module m1 { nodes = x2 }", "x2 is in both"},
        {"hub head", "KEY = VALUE"},
        {"drain", "KEY = VALUE"},
        {"= on", "KEY = VALUE"},
        {"hold: 5m", "KEY = VALUE"},
        {"}", "brace"},
        {"module { nodes = n1 }", "title"}};
    static const char *const starts[] = {
        "keep = 1d\nmodule m0 {\nnodes = x[1-2] }\n\n",
        "# one\nkeep = 1d # two\n# three\nmodule m0 { nodes = x[1-2] } # four\n",
        "# one\rkeep = 1d\r\rmodule m0 { nodes = x[1-2] }\r",
        "\xef\xbb\xbf# one\r\nKEEP=1d\r\n\r\nmodule m0 { nodes = 'x[1-2]' }\r\n"};
    static const char *const ends[] = {"", "\n", "\r\n\r\n# more\r\nmessages = on\r\n"};
    for (size_t i = 0; i < COUNT(mistakes); i++) {
        for (size_t j = 0; j < COUNT(starts) * COUNT(ends); j++) {
            const char *error = error_of(
                format("%s%s%s", starts[j / COUNT(ends)], mistakes[i][0], ends[j % COUNT(ends)]));
            assert_contains(error, "site.conf:5: ");
            assert_contains(error, mistakes[i][1]);
        }
    }
}

TEST(test_a_file_that_is_missing_or_not_text_is_named)
{
    auto_buf struct buf error = {0};
    config_free(&config);
    assert_int_equal(config_load(&config, scratch("absent.conf"), &error), -ENOENT);
    assert_contains(buf_text(&error), "absent.conf: No such file");
    scratch_write_bytes("wide.conf", "h\0u\0b\0", 6);
    assert_int_equal(config_load(&config, scratch("wide.conf"), &error), -EINVAL);
    assert_contains(buf_text(&error), "wide.conf:1: this is not plain text");
}

TEST(test_a_listed_module_comes_before_the_pattern)
{
    configure("module_pattern = ^(r[0-9]{1,2}c[0-9]+)n[0-9]+$\nmodule odd { nodes = r1c1n[1-2] }");
    assert_string_equal(module_of("r1c1n2"), "odd");
    assert_string_equal(module_of("r1c1n3"), "r1c1");
    assert_string_equal(module_of("r12c3n0"), "r12c3");
    assert_string_equal(module_of("login1"), "");
}

TEST(test_the_hubs_port_may_be_left_out)
{
    configure("hub = head");
    assert_string_equal(kept(config_hub_url(&config)), "https://head:7411");
    configure("hub = [::1]:80");
    assert_int_equal(config_hub_port(&config), 80);
}

TEST(test_messages_can_be_limited_to_partitions_and_users)
{
    configure("message_partitions = debug, test\nmessage_users = 54321");
    assert_true(config_speaks_to(&config, 54321, "test"));
    assert_false(config_speaks_to(&config, 54321, "tes"));
    assert_false(config_speaks_to(&config, 5432, "test"));
}

TEST(test_a_damaged_file_is_accepted_or_refused_in_one_line_with_its_place)
{
    for (int i = 0; i < 1500; i++) {
        const char *error =
            error_of(random_damage("hub = head:99 # c\nhold = \"5m\"\nmodule m1 {\n nodes = "
                                   "n[1-4]\n}\nmodule m2 { nodes = n5 }\n"));
        if (!*error)
            continue;
        char *cause;
        assert_in_range(strtol(text_or(text_after(error, "site.conf:"), ""), &cause, 10), 1, 12);
        assert_non_null(text_after(cause, ": "));
        assert_null(strchr(error, '\n'));
    }
}
