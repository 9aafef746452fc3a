/* rollcall node: one node's checks, readings and history. */
#include "cli/commands/commands.h"
#include "cli/lib/table.h"
#include "proto/node_status.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    buf_puts(&target, "/v1/node");
    call_query(&target, "name", call->arguments[0]);
    call_query(&target, "check", option_value(call, "check") ? "1" : NULL);
    ask_hub(call, buf_text(&target), NULL);
}

static void show_time(json_object *node, const char *name, const char *words)
{
    if (json_number(node, name, 0))
        printf("%s %s\n", words, text_time(json_number(node, name, 0)).text);
}

static void show_readings(json_object *readings)
{
    struct table table = {0};
    if (!readings || !json_object_object_length(readings))
        return;
    json_object_object_foreach (readings, name, value) {
        char label[64], number[24];
        text_set(label, name);
        char *unit = strstr(label, "_bytes");
        if (unit)
            *unit = '\0';
        snprintf(number, sizeof number, "%lld", (long long)json_object_get_int64(value));
        struct label size = text_size(json_object_get_int64(value));
        const struct cell cells[] = {{.text = label}, {.text = unit ? size.text : number}};
        table_add(&table, cells, COUNT(cells));
    }
    puts("\nReadings:");
    table_print(&table, "  ", stdout);
}

static void show(const struct invocation *call)
{
    json_object *node = call->result, *past = json_list(node, "past");
    printf("%s%s%s: %s, %s\n", json_safe_text(node, "name"),
           json_text(node, "module") ? ", of module " : "", json_safe_text(node, "module"),
           json_safe_text(node, "health"), node_state_from_json(node));
    if (json_text(node, "reason"))
        printf("Reason: %s\n", json_safe_text(node, "reason"));
    show_time(node, "returns", "If it keeps passing, it returns at");
    show_time(node, "muted_until", "Muted until");
    show_time(node, "heard", "Last heard at");
    putchar('\n');
    show_checks(node, stdout);
    show_readings(json_member(node, "readings", json_type_object));
    if (json_length(past))
        puts("\nPast:");
    json_each (entry, past)
        printf("  %s  %s\n", text_time(json_number(entry, "time", 0)).text,
               json_safe_text(entry, "text"));
}

const struct command node_command = {
    "node",
    "[--check] NAME",
    "One node's checks, readings and past.",
    "  --check   have it run every check first (admins)\n"
    "\n"
    "Examples:\n"
    "  rollcall node n5\n",
    .options = {{"check", no_argument}},
    .least = 1,
    .most = 1,
    .run = run,
    .show = show,
};
