/* rollcall evidence: one text about some nodes, to paste into a ticket. */
#include "proto/evidence.h"

#include <strings.h>
#include <time.h>

#include "cli/commands/commands.h"
#include "cli/lib/table.h"
#include "health/part_list.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    auto_free char *nodes = argument_list(call);
    buf_puts(&target, "/v1/evidence");
    call_query(&target, "of", nodes);
    ask_hub_within(call, buf_text(&target), NULL, MINUTE);
    /* main() cannot set the status, since the text has the findings and none is left for it. */
    auto_findings struct findings findings = {0};
    json_findings(call->result, &findings);
    if (findings_reach(&findings, SEVERITY_FAIL))
        call->status = STATUS_FAIL;
}

/* Prints one line, made safe for a terminal. */
PRINTF(1) static void say(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    text_set_formatted(line, format, arguments);
    va_end(arguments);
    puts(line);
}

static void add_item(struct buf *line, const char *label, const char *value)
{
    if (!text_or(value, NULL))
        return;
    buf_separate(line, ", ");
    buf_printf(line, "%s%s", label, value);
}

static struct label number_text(const char *name, int64_t value)
{
    struct label label = {"-"};
    if (value >= 0 && strstr(name, "_bytes"))
        return text_size(value);
    if (value >= 0)
        snprintf(label.text, sizeof label.text, "%lld", (long long)value);
    return label;
}

/* Those of `versions` that `others` lacks or has with another value. */
static void show_versions(const char *title, json_object *versions, json_object *others)
{
    struct table table = {0};
    if (!versions)
        return;
    json_object_object_foreach (versions, name, value) {
        char label[64], text[256];
        if (others && json_object_equal(value, json_object_object_get(others, name)))
            continue;
        text_set(label, name);
        text_set(text, json_object_is_type(value, json_type_int)
                           ? number_text(name, json_object_get_int64(value)).text
                           : json_item_text(value));
        table_add(&table, (struct cell[]){{.text = label}, {.text = text}}, 2);
    }
    if (table.count)
        printf("\n%s:\n", title);
    table_print(&table, "  ", stdout);
}

static void show_part(const struct hardware_part *part)
{
    auto_buf struct buf line = {0};
    add_item(&line, "", part->model);
    add_item(&line, "slot ", part->slot);
    add_item(&line, "PCI ", part->address);
    add_item(&line, "serial ", part->serial);
    add_item(&line, "id ", part->id);
    add_item(&line, "firmware ", part->firmware);
    if (part->missing_since)
        add_item(&line, "not seen since ", text_time(part->missing_since).text);
    bool kind_in_name = strncasecmp(part->name, part->kind, strlen(part->kind)) == 0;
    say("  %s%s%s: %s", kind_in_name ? "" : part->kind, *part->name && !kind_in_name ? " " : "",
        part->name, text_or(line.data, "nothing is known of it"));
}

static void show_identity(const struct node_evidence *node)
{
    auto_buf struct buf line = {0};
    add_item(&line, "", node->state);
    add_item(&line, "in module ", node->module);
    add_item(&line, "last heard ", node->heard ? text_time(node->heard).text : NULL);
    add_item(&line, "rollcalld ", node->version);
    putchar('\n');
    say("== %s: %s", node->name, buf_text(&line));
    array_each (part, &node->parts)
        if (part_is_enclosure(part))
            show_part(part);
    if (text_or(node->cpu, NULL) && !node->like)
        say("  CPU: %s", node->cpu);
    if (node->like)
        say("  Shortened, as its findings are of the same kinds as %s's. For all of it: rollcall "
            "evidence %s",
            node->like, node->name);
}

static void show_episodes(const struct node_evidence *node)
{
    puts(node->episodes.count ? "\nFindings:" : "\nFindings: none.");
    array_each (episode, &node->episodes) {
        auto_buf struct buf when = {0};
        if (episode->times > 1)
            buf_printf(&when, "%lld times", (long long)episode->times);
        add_item(&when, episode->times > 1 ? "first " : "began ",
                 episode->began ? text_time(episode->began).text : NULL);
        add_item(&when, episode->cleared ? "cleared " : "",
                 episode->cleared ? text_time(episode->cleared).text : "not cleared");
        say("  %s: %s [%s]", severity_names[episode->severity], text_or(episode->summary, ""),
            episode->code);
        say("    %s", buf_text(&when));
    }
}

static void show_lines(const struct fault_capture *capture)
{
    if (!capture->log_readable) {
        puts("\nKernel log: the node could not read it.");
        return;
    }
    puts(capture->lines.count ? "\nKernel log (> marks the fault):"
                              : "\nKernel log: no line about the hardware.");
    array_each (line, &capture->lines) {
        say("%c %s  %s", line->fault ? '>' : ' ', text_time(line->time).text,
            text_or(line->text, ""));
        if (line->repeats)
            say("    (repeated %lld more %s)", (long long)line->repeats,
                text_plural((uint64_t)line->repeats, "time", "times"));
    }
    if (capture->withheld)
        say("  Left out: %lld %s that may hold a user's text.", (long long)capture->withheld,
            text_plural((uint64_t)capture->withheld, "line", "lines"));
    if (capture->dropped)
        say("  Left out for length: %lld %s.", (long long)capture->dropped,
            text_plural((uint64_t)capture->dropped, "line", "lines"));
}

static void show_readings(const struct compared_readings *readings, bool at_fault)
{
    struct table table = {0};
    bool has_hour = false;
    array_each (row, readings)
        has_hour |= row->hour_before >= 0;
    array_each (row, readings) {
        char name[80];
        text_set(name, row->name);
        struct label hour = number_text(name, row->hour_before),
                     before = number_text(name, row->before), after = number_text(name, row->after),
                     now = number_text(name, row->now);
        struct cell cells[5] = {{"READING", name}};
        size_t count = 1;
        if (has_hour)
            cells[count++] = (struct cell){"1 H BEFORE", hour.text};
        if (at_fault) {
            cells[count++] = (struct cell){"BEFORE", before.text};
            cells[count++] = (struct cell){"AFTER", after.text};
        }
        cells[count++] = (struct cell){"LATEST", now.text};
        table_add(&table, cells, count);
    }
    if (readings->count)
        puts("\nReadings:");
    table_print(&table, "  ", stdout);
}

static void show_incident(const struct node_evidence *node,
                          const struct incident_evidence *incident)
{
    const struct fault_capture *capture = &incident->capture;
    auto_buf struct buf list = {0};
    array_each (code, &incident->codes)
        add_item(&list, "", *code);
    putchar('\n');
    say("-- %s at %s: %s", node->name, text_time(incident->time).text, buf_text(&list));
    if (capture->parts.count)
        printf("\n%s named by the fault:\n", text_plural(capture->parts.count, "Part", "Parts"));
    array_each (part, &capture->parts)
        show_part(part);
    if (capture->memory_errors.count)
        puts("\nMemory errors since boot (EDAC):");
    array_each (errors, &capture->memory_errors)
        say("  %s", *errors);
    if (incident->captured)
        show_lines(capture);
    else
        puts("\nKernel log: the node has not sent it.");
    show_readings(&incident->readings, true);
    show_versions("Different at that time", incident->versions, node->versions);
}

/* All of them if no fault names one, and otherwise only those that are missing. */
static void show_other_parts(const struct node_evidence *node)
{
    bool named = false, titled = false;
    array_each (incident, &node->incidents)
        named = incident->capture.parts.count > 0; /* the latest decides */
    array_each (part, &node->parts) {
        if (part_is_enclosure(part) || (named && !part->missing_since))
            continue;
        if (!titled)
            puts(named || node->like ? "\nParts no longer seen:" : "\nParts:");
        titled = true;
        show_part(part);
    }
}

static void show_history(const struct node_evidence *node)
{
    puts(node->history.count ? "\nDrains, returns and reboots:" : "\nDrains: none.");
    if (node->earlier_drains)
        say("  %lld earlier %s", (long long)node->earlier_drains,
            text_plural((uint64_t)node->earlier_drains, "drain", "drains"));
    array_each (event, &node->history) {
        auto_buf struct buf line = {0};
        add_item(&line, "", event->verb);
        add_item(&line, "by ", text_equal(event->by, "admin") ? "an admin" : event->by);
        if (*event->code && text_in_list("drain,relabel,adopt", event->verb))
            buf_printf(&line, ": %s [%s]", code_find(event->code)->meaning, event->code);
        say("  %s  %s%s", text_time(event->time).text, buf_text(&line),
            event->dry_run ? " (dry run)" : "");
    }
}

static void show(const struct invocation *call)
{
    struct evidence_reply reply = {0};
    auto_names struct names names = {0};
    codec_decode(&evidence_reply_schema, &reply, call->result, NULL);
    array_each (node, &reply.nodes)
        names_add(&names, text_or(node->name, "?"));
    auto_free char *hostlist = hostlist_fold(&names);
    char zone[16] = "";
    struct tm parts;
    if (localtime_r(&(time_t){reply.time / SECOND}, &parts))
        strftime(zone, sizeof zone, "UTC%z", &parts);
    say("Evidence for %s, from Rollcall at %s (%s)", hostlist, text_time(reply.time).text, zone);
    puts("Users' names, paths and commands are left out.");
    array_each (node, &reply.nodes) {
        json_object *usual = NULL;
        array_each (other, &reply.nodes)
            usual = node->like && text_equal(other->name, node->like) ? other->versions : usual;
        show_identity(node);
        show_episodes(node);
        show_history(node);
        show_versions(usual ? "Versions and sizes that differ" : "Versions and sizes",
                      node->versions, usual);
        show_other_parts(node);
        show_readings(&node->readings, false);
        for (size_t i = node->incidents.count; i-- > 0;)
            show_incident(node, &node->incidents.at[i]);
    }
    codec_free(&evidence_reply_schema, &reply);
}

const struct command evidence_command = {
    "evidence",
    "NODES|MODULE",
    "One text about nodes' faults, for a vendor's ticket (admins).",
    "It has the findings, the kernel's lines around them, readings, serial numbers and earlier\n"
    "drains, and no user's name, path or command. The nodes need not be up.\n"
    "\n"
    "Examples:\n"
    "  rollcall evidence n5\n"
    "  rollcall evidence m2\n",
    .least = 1,
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
    .condense = findings_free,
};
