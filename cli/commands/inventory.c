/* rollcall inventory. */
#include "proto/inventory.h"

#include <ctype.h>

#include "cli/commands/commands.h"
#include "cli/lib/table.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0}, why = {0};
    auto_free char *fields = argument_list(call);
    struct inventory_choice choice;
    if (inventory_choose(&choice, fields, &why) < 0) {
        cli_fail(call, STATUS_USAGE, "%s", buf_text(&why));
        return;
    }
    buf_puts(&target, "/v1/inventory");
    call_query(&target, "fields", fields);
    call_query(&target, "of", option_value(call, "nodelist"));
    ask_hub(call, buf_text(&target), NULL);
}

/* The group's value of a field, or NULL. */
static const char *value_of(const struct inventory_group *group, const char *field)
{
    array_each (value, &group->values)
        if (text_equal(value->field, field))
            return text_or(value->value, NULL);
    return NULL;
}

static bool any_node_has(const struct inventory_reply *reply, const char *field)
{
    array_each (group, &reply->groups)
        if (value_of(group, field))
            return true;
    return false;
}

/* Appends a text to a row, made safe for a terminal. */
static void add_cell(struct names *row, const char *text)
{
    size_t size = 4 * strlen(text_or(text, "-")) + 4;
    auto_free char *clean = xcalloc(size, 1);
    text_clean(clean, size, text_or(text, "-"));
    names_add(row, clean);
}

static struct names *add_row(struct table *table)
{
    return xalloc(array_push(table));
}

/* The nodes come last, as in sinfo, since their list can be long. */
static void show_groups(const struct inventory_reply *reply, const struct names *fields)
{
    struct table table = {0};
    struct names *row = add_row(&table);
    array_each (field, fields) {
        add_cell(row, *field);
        for (char *letter = row->at[row->count - 1]; *letter; letter++)
            *letter = (char)toupper((unsigned char)*letter);
    }
    add_cell(row, "CHANGED");
    add_cell(row, "COUNT");
    add_cell(row, "NODES");
    array_each (group, &reply->groups) {
        if (!group->reported)
            continue;
        row = add_row(&table);
        array_each (field, fields)
            add_cell(row, value_of(group, *field));
        add_cell(row, group->changed ? text_time(group->changed).text : NULL);
        names_printf(row, "%lld", (long long)group->count);
        add_cell(row, group->nodes);
    }
    table_print(&table, "", stdout);
}

static void show_changes(const struct inventory_reply *reply)
{
    struct table table = {0};
    array_each (group, &reply->groups)
        array_each (change, &group->changes) {
            if (!table.count) {
                static const char *const titles[] = {"LAST CHANGE", "FIELD", "FROM", "TO", "NODES"};
                struct names *header = add_row(&table);
                for (size_t i = 0; i < COUNT(titles); i++)
                    add_cell(header, titles[i]);
                putchar('\n');
            }
            struct names *row = add_row(&table);
            if (change->time - change->earliest < HOUR)
                add_cell(row, text_time(change->time).text);
            else
                names_printf(row, "%.16s to %.16s", text_time(change->earliest).text,
                             text_time(change->time).text);
            add_cell(row, change->field);
            add_cell(row, change->from);
            add_cell(row, value_of(group, change->field));
            add_cell(row, change->nodes);
        }
    table_print(&table, "", stdout);
}

static void show(const struct invocation *call)
{
    CLEANUP(inventory_reply_free) struct inventory_reply reply = {0};
    auto_names struct names fields = {0}, unreported = {0};
    codec_decode(&inventory_reply_schema, &reply, call->result, NULL);
    array_each (field, &reply.fields)
        if (call->argument_count || any_node_has(&reply, *field))
            names_add(&fields, *field);
    show_groups(&reply, &fields);
    array_each (group, &reply.groups)
        if (!group->reported)
            add_cell(&unreported, group->nodes);
    array_each (nodes, &unreported)
        printf("Never reported: %s\n", *nodes);
    show_changes(&reply);
}

const struct command inventory_command = {
    "inventory",
    "[-w NODES] [FIELD]...",
    "Which nodes have which kernel, firmware or driver, and since when?",
    "  -w, --nodelist NODES    only these nodes or modules\n"
    "\n"
    "Default fields: kernel bios microcode fabric_firmware gpu_driver memory\n"
    "GPU fields: gpus gpu_model gpu_vbios gpu_power_limit gpu_link_width\n"
    "Other fields: product cpus ports port_rate ethernet_rate all\n"
    "\n"
    "Examples:\n"
    "  rollcall inventory\n"
    "  rollcall inventory kernel gpu-driver\n"
    "  rollcall inventory -w m2 all\n",
    .options = {{"nodelist", required_argument, NULL, 'w'}},
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
};
