#include "cli.h"

struct row {
    char *cells[3]; /* health, state, why */
    struct names nodes, modules;
};

struct rows {
    struct row *at;
    size_t count;
};

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    auto_free char *nodes = argument_list(call);
    buf_puts(&target, "/v1/status");
    call_query(&target, "of", nodes);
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

static void add_node(struct rows *rows, json_object *node)
{
    auto_buf struct buf why = {0};
    buf_puts(&why, shown(node, "reason"));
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
    const char *cells[] = {shown(node, "health"), node_state(node), buf_text(&why)};
    struct row *row = NULL;
    array_each (known, rows)
        if (text_equal(known->cells[0], cells[0]) && text_equal(known->cells[1], cells[1]) &&
            text_equal(known->cells[2], cells[2]))
            row = known;
    if (!row && (row = array_push(rows)))
        for (size_t i = 0; i < COUNT(cells); i++)
            text_replace(&row->cells[i], cells[i]);
    if (row)
        names_add(&row->nodes, shown(node, "name"));
    if (row && json_text(node, "module"))
        names_add(&row->modules, shown(node, "module"));
}

static void show(const struct invocation *call)
{
    struct rows rows = {0};
    struct table table = {.columns = 6};
    json_object *nodes = json_list(call->result, "nodes");
    json_each (node, nodes)
        add_node(&rows, node);
    table_row(&table, "HEALTH", "STATE", "NODES", "NODELIST", "MODULES", "REASON");
    array_each (row, &rows) {
        auto_free char *count = text_format("%zu", row->nodes.count);
        auto_free char *list = hostlist_fold(&row->nodes), *modules = hostlist_fold(&row->modules);
        table_row(&table, row->cells[0], row->cells[1], count, list, text_or(modules, "-"),
                  row->cells[2]);
        for (size_t i = 0; i < COUNT(row->cells); i++)
            free(row->cells[i]);
        names_free(&row->nodes);
        names_free(&row->modules);
    }
    free(rows.at);
    table_print(&table, "");
    if (!text_equal(json_text(call->result, "drain"), "on"))
        printf("Rollcall drains nothing: rollcall.conf has drain = %s.\n",
               shown(call->result, "drain"));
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
