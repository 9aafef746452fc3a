/* rollcall node: one node's checks, readings and history. */
#include "cli/commands/commands.h"
#include "cli/lib/table.h"
#include "gpu/facts.h"
#include "proto/node_status.h"
#include "proto/reply_node.h"

#define GPU_COLUMNS 8

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    buf_puts(&target, "/v1/node");
    call_query(&target, "name", call->arguments[0]);
    call_query(&target, "check", option_value(call, "check") ? "1" : NULL);
    ask_hub(call, buf_text(&target), NULL);
}

static void show_time(int64_t time, const char *words)
{
    if (time)
        printf("%s %s\n", words, text_time(time).text);
}

static struct label label_of(const char *name)
{
    struct label label;
    text_set(label.text, name);
    char *unit = strstr(label.text, "_bytes");
    if (unit)
        *unit = '\0';
    return label;
}

static struct label value_of(const char *name, int64_t value)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%lld", (long long)value);
    return strstr(name, "_bytes") ? text_size(value) : label;
}

/* The NAME of a reading "gpuN/NAME", or NULL. */
static const char *gpu_quantity(const char *name)
{
    const char *index = text_after(name, "gpu");
    return index ? text_after(index + strspn(index, "0123456789"), "/") : NULL;
}

/* -1 if there is no such reading. */
static int64_t reading_of(const struct node_readings *readings, const char *name)
{
    array_each (reading, readings)
        if (text_equal(reading->name, name))
            return reading->value;
    return -1;
}

/* A row for each quantity, and a column for each GPU from `first` on. */
static void show_gpus(const struct node_readings *readings, const struct names *quantities,
                      int first)
{
    struct label texts[1 + GPU_COLUMNS] = {{"GPU"}};
    struct cell cells[1 + GPU_COLUMNS] = {{.text = texts[0].text}};
    int indexes[GPU_COLUMNS];
    size_t count = 0;
    for (int index = first; index < first + GPU_COLUMNS; index++) {
        bool known = false;
        array_each (quantity, quantities) {
            auto_free char *name = text_format("gpu%d/%s", index, *quantity);
            known |= reading_of(readings, name) >= 0;
        }
        if (!known)
            continue;
        indexes[count++] = index;
        texts[count] = value_of("", index);
        cells[count].text = texts[count].text;
    }
    if (!count)
        return;
    struct table table = {0};
    table_add(&table, cells, 1 + count);
    array_each (quantity, quantities) {
        texts[0] = label_of(text_or(text_after(*quantity, "gpu_"), *quantity));
        for (size_t i = 0; i < count; i++) {
            auto_free char *name = text_format("gpu%d/%s", indexes[i], *quantity);
            int64_t value = reading_of(readings, name);
            texts[1 + i] = value < 0 ? label_of("-") : value_of(name, value);
        }
        table_add(&table, cells, 1 + count);
    }
    putchar('\n');
    table_print(&table, "  ", stdout);
}

static void show_readings(const struct node_readings *readings)
{
    struct table table = {0};
    auto_names struct names quantities = {0};
    if (!readings->count)
        return;
    array_each (reading, readings) {
        const char *name = reading->name;
        const char *quantity = gpu_quantity(name);
        struct label label = label_of(name), text = value_of(name, reading->value);
        const struct cell cells[] = {{.text = label.text}, {.text = text.text}};
        if (!quantity)
            table_add(&table, cells, COUNT(cells));
        else if (!names_has(&quantities, quantity))
            names_add(&quantities, quantity);
    }
    puts("\nReadings:");
    table_print(&table, "  ", stdout);
    for (int first = 0; first < MAX_GPUS; first += GPU_COLUMNS)
        show_gpus(readings, &quantities, first);
}

static void show(const struct invocation *call)
{
    DECODED(node_reply, reply, call->result);
    const struct node_row *node = &reply.row;
    printf("%s%s%s: %s, %s\n", safe_text(node->name), node->module ? ", of module " : "",
           safe_text(node->module), safe_text(node->health), node_row_state(node));
    if (node->reason)
        printf("Reason: %s\n", safe_text(node->reason));
    show_time(reply.returns, "If it keeps passing, it returns at");
    show_time(reply.muted_until, "Muted until");
    show_time(reply.heard, "Last heard at");
    putchar('\n');
    show_checks(call->result, stdout);
    show_readings(&reply.readings);
    if (reply.past.count)
        puts("\nPast:");
    array_each (entry, &reply.past)
        printf("  %s  %s\n", text_time(entry->time).text, safe_text(entry->text));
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
