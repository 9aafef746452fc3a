/* Writes the report on one screen, for the command and for the daily notification. The sections
 * share the lines, and a heading says how many of its rows are left out. */
#include <stdio.h>

#include "proto/cluster_report.h"

#define NODES_WIDTH 24
#define WAITING_SHARE 3 /* rows of the first section for each row of another */

/* The parts of the report, in order. */
enum { WAITING, RETURNED, SUSPECTS, MUTES, JOBS, LOST, SECTION_COUNT };

struct section {
    struct buf heading;  /* empty if the section is left out */
    const char *command; /* that shows the rest */
    struct names rows;   /* the first few */
    size_t total, shown;
};

struct label report_short_nodes(const char *nodes, int64_t count)
{
    struct label label;
    int length = NODES_WIDTH;
    nodes = text_or(nodes, "");
    if (strlen(nodes) <= NODES_WIDTH + 12 || count == 1) {
        text_set(label.text, nodes);
        return label;
    }
    while (length > 0 && nodes[length - 1] != ',')
        length--;
    int written =
        snprintf(label.text, sizeof label.text, "%.*s...", length ? length : NODES_WIDTH, nodes);
    if (count)
        snprintf(label.text + written, sizeof label.text - (size_t)written, " (%lld nodes)",
                 (long long)count);
    return label;
}

static struct label node_hours(int64_t seconds)
{
    struct label label = {"under 0.01"};
    if (seconds <= 0 || seconds >= 36)
        snprintf(label.text, sizeof label.text, "%.*f",
                 seconds >= 360000 ? 0
                 : seconds >= 3600 ? 1
                                   : 2,
                 (double)seconds / 3600);
    return label;
}

/* The text is cut short before the code is. */
PRINTF(3) static void add_row(struct section *section, const char *code, const char *format, ...)
{
    char text[REPORT_COLUMNS], clean[CODE_SIZE];
    va_list arguments;
    if (section->total++ >= REPORT_LINES)
        return;
    text_set(clean, text_or(code, ""));
    va_start(arguments, format);
    text_clean_formatted(text, sizeof text - strlen("   []") - strlen(clean), format, arguments);
    va_end(arguments);
    names_printf(&section->rows, "  %s%s%s%s", text, *clean ? " [" : "", clean, *clean ? "]" : "");
}

static void list_waiting(const struct cluster_report *report, struct section *section)
{
    section->command = "rollcall status";
    buf_puts(&section->heading,
             report->waiting.count ? "Waiting for a person" : "Nothing waits for a person");
    array_each (finding, &report->waiting)
        add_row(section, finding->code, "%s", finding->summary);
}

static void list_returned(const struct cluster_report *report, struct section *section)
{
    section->command = "rollcall history";
    if (report->returned.count || report->returning)
        buf_puts(&section->heading,
                 report->returned.count ? "Came back by itself" : "Coming back by itself");
    if (report->returning)
        add_row(section, NULL, "%s: passing, rebooting or being tested",
                report_short_nodes(report->returning, 0).text);
    array_each (row, &report->returned) {
        struct label nodes = report_short_nodes(text_or(row->nodes, "the site"), row->count);
        auto_free char *times = row->times > max64(row->count, 1)
                                    ? text_format("%lld times, ", (long long)row->times)
                                    : NULL;
        add_row(section, row->code, "%s: %safter %s%s%s", nodes.text, text_or(times, ""),
                row->times > 1 ? "at most " : "", text_duration(row->longest).text,
                row->dry_run ? " (dry run)" : "");
    }
}

static void list_suspects(const struct cluster_report *report, struct section *section)
{
    section->command = "rollcall suspects";
    if (report->suspects.count || report->older_suspects)
        buf_puts(&section->heading, report->suspects.count ? "New suspects" : "No new suspects");
    if (report->older_suspects)
        buf_printf(&section->heading, "; rollcall suspects has %lld from before",
                   (long long)report->older_suspects);
    array_each (finding, &report->suspects)
        add_row(section, finding->code, "%s", finding->summary);
}

static void list_mutes(const struct cluster_report *report, struct section *section)
{
    section->command = "rollcall report --json";
    if (report->mutes.count)
        buf_puts(&section->heading, "Mutes that end within a day");
    array_each (row, &report->mutes)
        add_row(section, NULL, "%s: %s, until %s", report_short_nodes(row->nodes, row->count).text,
                text_or(row->code, "all findings"), text_time(row->until).text);
}

static void list_jobs(const struct cluster_report *report, struct section *section)
{
    section->command = "rollcall report --json";
    if (report->job_count)
        buf_printf(&section->heading, "Jobs hit: %lld", (long long)report->job_count);
    if (report->requeued_count)
        buf_printf(&section->heading, ", %lld requeued", (long long)report->requeued_count);
    array_each (job, &report->jobs)
        add_row(section, job->code, "%s (%s) on %s at %s%s", text_or(job->job, "?"),
                text_or(job->user, "?"), report_short_nodes(job->nodes, 0).text,
                text_time(job->time).text, job->requeued ? ", requeued" : "");
    section->total = (size_t)max64((int64_t)section->total, report->job_count);
}

static void list_lost(const struct cluster_report *report, struct section *section)
{
    section->command = "rollcall report --json";
    if (report->lost.count)
        buf_printf(&section->heading, "Node-hours lost: %s", node_hours(report->node_seconds).text);
    array_each (row, &report->lost)
        add_row(section, row->code, "%s on %s%s", node_hours(row->node_seconds).text,
                report_short_nodes(row->nodes, row->count).text,
                row->dry_run ? " would have been lost" : "");
}

static void describe_mode(const struct cluster_report *report, struct names *lines)
{
    const struct report_dry_run *dry = &report->dry_run;
    if (text_equal(report->drain, "off"))
        names_add(lines, "Rollcall drains nothing: rollcall.conf has drain = off.");
    if (!dry->count) {
        if (text_equal(report->drain, "dry-run"))
            names_add(lines, "Dry run: with drain = on, Rollcall would have drained nothing.");
        return;
    }
    names_printf(
        lines, "Dry run: with drain = on, Rollcall would have drained %s, for %s node-hours.",
        report_short_nodes(dry->nodes, dry->count).text, node_hours(dry->node_seconds).text);
    auto_free char *since = dry->jobs_since > report->since
                                ? text_format(" since %s", text_time(dry->jobs_since).text)
                                : NULL;
    if (dry->jobs)
        names_printf(lines,
                     "  That would have kept %lld %s off failing nodes%s; %lld of them failed.",
                     (long long)dry->jobs, text_plural((uint64_t)dry->jobs, "job", "jobs"),
                     text_or(since, ""), (long long)dry->failed_jobs);
}

static void share_lines(struct section *sections, size_t room)
{
    for (size_t round = 0; round < REPORT_LINES; round++)
        for (size_t i = 0; i < SECTION_COUNT; i++) {
            size_t wanted = (size_t)min64(i == WAITING ? WAITING_SHARE : 1, (int64_t)room);
            wanted = (size_t)min64((int64_t)wanted,
                                   (int64_t)(sections[i].rows.count - sections[i].shown));
            sections[i].shown += wanted;
            room -= wanted;
        }
}

static void write_line(const char *text, struct buf *out)
{
    char line[REPORT_COLUMNS + 1];
    text_set(line, text);
    buf_printf(out, "%s\n", line);
}

static void write_section(struct section *section, struct buf *out)
{
    if (section->total > section->shown)
        buf_printf(&section->heading, " (%zu more: %s)", section->total - section->shown,
                   section->command);
    if (section->heading.length) {
        buf_puts(&section->heading, section->total ? "" : ".");
        write_line(buf_text(&section->heading), out);
    }
    for (size_t i = 0; i < section->shown; i++)
        write_line(section->rows.at[i], out);
    buf_free(&section->heading);
    names_free(&section->rows);
}

void cluster_report_render(const struct cluster_report *report, struct buf *out)
{
    struct section sections[SECTION_COUNT] = {0};
    auto_names struct names mode = {0};
    list_waiting(report, &sections[WAITING]);
    list_returned(report, &sections[RETURNED]);
    list_suspects(report, &sections[SUSPECTS]);
    list_mutes(report, &sections[MUTES]);
    list_jobs(report, &sections[JOBS]);
    list_lost(report, &sections[LOST]);
    describe_mode(report, &mode);

    size_t headings = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        headings += sections[i].heading.length > 0;
    share_lines(sections, REPORT_LINES - 1 - headings - mode.count);
    buf_printf(out, "Rollcall's report from %s to %s\n", text_time(report->since).text,
               text_time(report->until).text);
    for (size_t i = 0; i < SECTION_COUNT; i++)
        write_section(&sections[i], out);
    if (headings == 1 && !report->waiting.count && !report->dry_run.count)
        buf_puts(out, "No node was drained, and no job was hit.\n");
    array_each (line, &mode)
        write_line(*line, out);
}
