/* The text of `rollcall status`. */
#include "base/text.h"
#include "cli/lib/show.h"
#include "cli/lib/table.h"
#include "proto/node_status.h"

/* A repeated reason that is no longer than this is shown again, and not referred to. */
#define SHORT_REASON 24

/* Whether a finding of the result, which is printed below the table, has this code and node. */
static bool has_finding(json_object *result, const char *code, const char *hostlist)
{
    auto_names struct names nodes = {0};
    hostlist_expand(&nodes, text_or(hostlist, ""));
    json_each (finding, json_list(result, "findings")) {
        auto_names struct names named = {0};
        if (!text_equal(json_text(finding, "code"), code))
            continue;
        hostlist_expand(&named, text_or(json_text(finding, "nodes"), ""));
        if (nodes.count && names_has(&named, nodes.at[0]))
            return true;
    }
    return false;
}

/* The first row with the same reason as this one. */
static json_object *first_with_reason(json_object *result, json_object *node)
{
    json_each (other, json_list(result, "nodes"))
        if (text_equal(json_text(other, "reason"), json_text(node, "reason")))
            return other;
    return node;
}

static void write_reason(json_object *result, json_object *node, struct buf *cell)
{
    auto_names struct names node_codes = {0};
    json_each (code, json_list(node, "codes"))
        names_add(&node_codes, json_safe_item(code));
    const char *reason = json_safe_text(node, "reason"), *ours = text_after(reason, REASON_PREFIX);
    auto_free char *code = ours ? xalloc(strndup(ours, strcspn(ours, ":"))) : NULL;
    if (code &&
        (names_has(&node_codes, code) || has_finding(result, code, json_text(node, "name"))))
        buf_printf(cell, REASON_PREFIX "%s", code);
    else if (strlen(reason) > SHORT_REASON && first_with_reason(result, node) != node)
        buf_printf(cell, "same as %s", json_safe_text(first_with_reason(result, node), "name"));
    else
        node_reason_write(reason, &node_codes, cell);
    if (json_flag(node, "muted")) {
        buf_separate(cell, " ");
        buf_puts(cell, "(muted)");
    }
}

void show_nodes(json_object *result, FILE *out)
{
    struct table table = {0};
    json_each (node, json_list(result, "nodes")) {
        auto_free char *count = text_format("%lld", (long long)json_number(node, "count", 1));
        auto_buf struct buf reason = {0};
        write_reason(result, node, &reason);
        const struct cell cells[] = {
            {"HEALTH", json_safe_text(node, "health")},
            {"STATE", node_state_from_json(node)},
            {"NODES", count},
            {"NODELIST", json_text(node, "name")},
            {"MODULES", text_or(json_text(node, "module"), "-")},
            {"REASON", buf_text(&reason)},
        };
        table_add(&table, cells, COUNT(cells));
    }
    table_print(&table, "", out);
}

/* Whether a line of advice is "On NODE, SUMMARY." and another finding starts with that summary. */
static bool quotes_finding(const char *line, const struct findings *findings)
{
    const char *quoted = text_after(line, "On ") ? text_after(strstr(line, ", "), ", ") : NULL;
    array_each (finding, findings)
        if (quoted && strlen(quoted) > 1 && !strncmp(finding->summary, quoted, strlen(quoted) - 1))
            return true;
    return false;
}

void drop_repeated_advice(struct findings *findings)
{
    auto_names struct names given = {0};
    array_each (finding, findings) {
        auto_free char *advice = finding->advice;
        finding->advice = NULL;
        for (char *rest = advice, *line; (line = strsep(&rest, "\n"));) {
            auto_free char *key = text_format("%s %s", finding->code, line);
            if (!*line || names_has(&given, key) || quotes_finding(line, findings))
                continue;
            names_add(&given, key);
            finding_advise(finding, "%s", line);
        }
    }
}
