/* Holds the manual's lists and the example config to the tables in the code. */
#include <ctype.h>
#include <fcntl.h>

#include "base/io.h"
#include "finding/codes.h"
#include "health/checks/list.h"
#include "support.h"

#define EXAMPLE "etc/rollcall.conf.example"

static void read_lines(const char *path, struct names *lines)
{
    auto_buf struct buf text = {0};
    assert_int_equal(file_read(AT_FDCWD, format("%s/%s", SOURCE_DIR, path), MB, &text), 0);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        names_add(lines, line);
}

/* The table rows under a heading, each of which starts "| `name` |". */
struct list {
    const char *page;
    struct names rows;
};

static struct list list_open(const char *page, const char *heading)
{
    auto_names struct names lines = {0};
    struct list list = {page, {0}};
    bool inside = false;
    read_lines(page, &lines);
    array_each (line, &lines) {
        if (text_after(*line, "## "))
            inside = text_equal(*line, heading);
        else if (inside && text_after(*line, "| `"))
            names_add(&list.rows, *line);
    }
    return list;
}

/* Ticks off the row that starts so. */
static void list_expect(struct list *list, const char *start)
{
    array_each (row, &list->rows) {
        if (text_after(*row, start)) {
            **row = '\0';
            return;
        }
    }
    _assert_true(false, format("%s lacks the row: %s", list->page, start), __FILE__, __LINE__);
}

static void list_close(struct list *list)
{
    array_each (row, &list->rows)
        _assert_true(!**row, format("%s has a row too many: %s", list->page, *row), __FILE__,
                     __LINE__);
    names_free(&list->rows);
}

TEST(test_the_manual_lists_every_code_and_no_other)
{
    struct list list = list_open("docs/findings.md", "## Codes");
    for (size_t i = 0; i < code_table_size; i++)
        list_expect(&list, format("| `%s` |", codes[i].name));
    list_close(&list);
}

TEST(test_the_manual_lists_every_key_with_its_default_and_no_other)
{
    struct list list = list_open("docs/configuration.md", "## Keys");
    for (const struct config_key *key = config_keys; key < config_keys + config_key_count; key++)
        list_expect(&list, format("| `%s` | %s |", key->name,
                                  key->standard ? format("`%s`", key->standard) : "none"));
    list_close(&list);
}

TEST(test_the_manual_lists_every_check_with_its_codes_and_no_other)
{
    struct list list = list_open("docs/checks.md", "## The checks");
    for (size_t i = 0; i < check_count; i++) {
        const struct check *check = checks[i];
        auto_buf struct buf made = {0};
        for (const struct code *code = codes; code < codes + code_table_size; code++)
            if (check_makes(check, code->name))
                buf_printf(&made, "`%s` ", code->name);
        list_expect(&list, format("| `%s` | %s|", check->name, buf_text(&made)));
    }
    list_close(&list);
}

/* The table is private to its program, so its source is read. */
TEST(test_the_manual_lists_every_command_and_no_other)
{
    auto_names struct names lines = {0};
    struct list list = list_open("docs/commands.md", "## The commands");
    char name[32], next;
    read_lines("cli/main.c", &lines);
    array_each (line, &lines)
        for (const char *at = *line; (at = strchr(at, '&')); at++)
            if (sscanf(at, "&%31[a-z]_command%c", name, &next) == 2)
                list_expect(&list, format("| `%s` |", name));
    list_close(&list);
}

TEST(test_the_example_config_is_valid_and_drains_nothing)
{
    auto_buf struct buf error = {0};
    config_free(&config);
    config_load(&config, SOURCE_DIR "/" EXAMPLE, &error);
    assert_string_equal(buf_text(&error), "");
    assert_non_null(config.hub);
    assert_int_equal(config.drain, DRAIN_DRY_RUN);
}

/* In the example, "#key = value" is a setting and "# Words" are a comment. */
TEST(test_the_example_config_shows_every_key_with_its_default_and_each_can_be_uncommented)
{
    auto_names struct names lines = {0};
    auto_buf struct buf text = {0};
    read_lines(EXAMPLE, &lines);
    array_each (line, &lines)
        buf_printf(&text, "%s\n", *line + (**line == '#' && islower((unsigned char)(*line)[1])));
    for (const struct config_key *key = config_keys; key < config_keys + config_key_count; key++) {
        const char *setting = key->standard ? format("\n%s = %s\n", key->name, key->standard)
                                            : format("\n%s = ", key->name);
        _assert_true(strstr(buf_text(&text), setting) != NULL,
                     format(EXAMPLE " shows %s, with its default", key->name), __FILE__, __LINE__);
    }
    configure(buf_text(&text));
    assert_true(config.module_names.count > 0);
}
