/* Text from the hub's replies, and the table of checks. */
#include "cli/lib/show.h"

#include "base/text.h"
#include "cli/lib/table.h"

static const char *safe_text(const char *raw)
{
    static char texts[8][2048];
    static size_t next;
    char *text = texts[next++ % COUNT(texts)];
    text_clean(text, sizeof texts[0], raw);
    return text;
}

const char *json_safe_text(json_object *object, const char *name)
{
    return safe_text(json_text(object, name));
}

const char *json_safe_item(json_object *item)
{
    return safe_text(json_item_text(item));
}

void show_checks(json_object *result, FILE *out)
{
    struct table table = {0};
    json_each (item, json_list(result, "checks")) {
        const struct cell cells[] = {{.text = json_safe_text(item, "name")},
                                     {.text = json_safe_text(item, "status")},
                                     {.text = json_safe_text(item, "detail")}};
        /* A check that is skipped with no detail has nothing configured. */
        if (!text_equal(json_text(item, "status"), "skipped") || *json_safe_text(item, "detail"))
            table_add(&table, cells, COUNT(cells));
    }
    table_print(&table, "", out);
}
