#include "cli.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    auto_free char *nodes = argument_list(call);
    buf_puts(&target, "/v1/status");
    call_query(&target, "of", nodes);
    call_query(&target, "fold", call->as_json ? NULL : "1");
    ask_hub(call, buf_text(&target), NULL);
}

const char *node_state(json_object *node)
{
    return json_flag(node, "drained")       ? "drained"
           : json_flag(node, "down")        ? "down"
           : json_flag(node, "absent")      ? "absent"
           : json_flag(node, "would_drain") ? "would-drain"
                                            : "serving";
}

static void add_row(struct table *table, json_object *node)
{
    auto_buf struct buf why = {0};
    buf_puts(&why, json_safe_text(node, "reason"));
    json_object *list = why.length ? NULL : json_list(node, "codes");
    json_each (code, list) {
        char name[CODE_SIZE];
        text_set(name, json_item_text(code));
        buf_separate(&why, " ");
        buf_puts(&why, name);
    }
    if (json_flag(node, "muted")) {
        buf_separate(&why, " ");
        buf_puts(&why, "(muted)");
    }
    auto_free char *count = text_format("%lld", (long long)json_number(node, "count", 1));
    table_row(table, json_safe_text(node, "health"), node_state(node), count,
              json_text(node, "name"), text_or(json_text(node, "module"), "-"), buf_text(&why));
}

static void show(const struct invocation *call)
{
    struct table table = {.columns = 6};
    json_object *nodes = json_list(call->result, "nodes");
    table_row(&table, "HEALTH", "STATE", "NODES", "NODELIST", "MODULES", "REASON");
    json_each (node, nodes)
        add_row(&table, node);
    table_print(&table, "");
    if (!text_equal(json_text(call->result, "drain"), "on"))
        printf("Rollcall drains nothing: rollcall.conf has drain = %s.\n",
               json_safe_text(call->result, "drain"));
}

const struct command status_command = {
    "status",
    "[NODES|MODULE]",
    "How is the cluster? Nodes that are alike share a line.",
    "Examples:\n"
    "  rollcall status\n"
    "  rollcall status m2\n"
    "  rollcall status --json 'n[1-4]'\n",
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
};
