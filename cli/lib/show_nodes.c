/* The text of `rollcall status`. */
#include "base/text.h"
#include "cli/lib/show.h"
#include "cli/lib/table.h"
#include "proto/node_status.h"

/* A repeated reason that is no longer than this is shown again, and not referred to. */
#define SHORT_REASON 24

/* Whether a finding of the reply, which is printed below the table, has this code and node. */
static bool has_finding(const struct status_reply *reply, const char *code, const char *hostlist)
{
    auto_names struct names nodes = {0};
    hostlist_expand(&nodes, text_or(hostlist, ""));
    array_each (finding, &reply->summary.findings) {
        auto_names struct names named = {0};
        if (!text_equal(finding->code, code))
            continue;
        hostlist_expand(&named, text_or(finding->nodes, ""));
        if (nodes.count && names_has(&named, nodes.at[0]))
            return true;
    }
    return false;
}

/* The first row with the same reason as this one. */
static const struct node_row *first_with_reason(const struct status_reply *reply,
                                                const struct node_row *node)
{
    array_each (other, &reply->nodes)
        if (text_equal(other->reason, node->reason))
            return other;
    return node;
}

static void write_reason(const struct status_reply *reply, const struct node_row *node,
                         struct buf *cell)
{
    auto_names struct names node_codes = {0};
    array_each (code, &node->codes)
        names_add(&node_codes, safe_text(*code));
    const char *reason = safe_text(node->reason), *ours = text_after(reason, REASON_PREFIX);
    auto_free char *code = ours ? xalloc(strndup(ours, strcspn(ours, ":"))) : NULL;
    if (code && (names_has(&node_codes, code) || has_finding(reply, code, node->name)))
        buf_printf(cell, REASON_PREFIX "%s", code);
    else if (strlen(reason) > SHORT_REASON && first_with_reason(reply, node) != node)
        buf_printf(cell, "same as %s", safe_text(first_with_reason(reply, node)->name));
    else
        node_reason_write(reason, &node_codes, cell);
    if (node->muted) {
        buf_separate(cell, " ");
        buf_puts(cell, "(muted)");
    }
}

void show_nodes(const struct status_reply *reply, FILE *out)
{
    struct table table = {0};
    array_each (node, &reply->nodes) {
        auto_free char *count = text_format("%lld", (long long)max64(node->count, 1));
        auto_buf struct buf reason = {0};
        write_reason(reply, node, &reason);
        const struct cell cells[] = {
            {"HEALTH", safe_text(node->health)},
            {"STATE", node_row_state(node)},
            {"NODES", count},
            {"NODELIST", node->name},
            {"MODULES", text_or(node->module, "-")},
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
