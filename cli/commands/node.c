/* rollcall node: one node's checks, readings and history. */
#include "cli/commands/commands.h"
#include "cli/lib/table.h"
#include "gpu/facts.h"
#include "proto/node_status.h"

#define GPU_COLUMNS 8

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

/* A row for each quantity, and a column for each GPU from `first` on. */
static void show_gpus(json_object *readings, const struct names *quantities, int first)
{
    struct label texts[1 + GPU_COLUMNS] = {{"GPU"}};
    struct cell cells[1 + GPU_COLUMNS] = {{.text = texts[0].text}};
    int indexes[GPU_COLUMNS];
    size_t count = 0;
    for (int index = first; index < first + GPU_COLUMNS; index++) {
        bool known = false;
        array_each (quantity, quantities) {
            auto_free char *name = text_format("gpu%d/%s", index, *quantity);
            known |= json_number(readings, name, -1) >= 0;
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
            int64_t value = json_number(readings, name, -1);
            texts[1 + i] = value < 0 ? label_of("-") : value_of(name, value);
        }
        table_add(&table, cells, 1 + count);
    }
    putchar('\n');
    table_print(&table, "  ", stdout);
}

static void show_readings(json_object *readings)
{
    struct table table = {0};
    auto_names struct names quantities = {0};
    if (!readings || !json_object_object_length(readings))
        return;
    json_object_object_foreach (readings, name, value) {
        const char *quantity = gpu_quantity(name);
        struct label label = label_of(name), text = value_of(name, json_object_get_int64(value));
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
    DECODED(node_row, row, call->result);
    json_object *node = call->result, *past = json_list(node, "past");
    printf("%s%s%s: %s, %s\n", json_safe_text(node, "name"),
           json_text(node, "module") ? ", of module " : "", json_safe_text(node, "module"),
           json_safe_text(node, "health"), node_row_state(&row));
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
