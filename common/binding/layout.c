/* Encodes placements as JSON, groups nodes with the same layout, and draws them. */
#include "binding/layout.h"

#include <stdio.h>

#define MAX_FOLDED 256 /* layouts that a node is compared with */

void placement_append(json_object *entries, const struct placed_rank *rank)
{
    json_object *entry = json_append_object(entries);
    auto_free char *cpus = ranges_text(&rank->cpus);
    int64_t waited = 0, timed = 0;
    json_set_number(entry, "rank", rank->rank);
    json_set_text(entry, "cpus", cpus);
    if (rank->gpus.count)
        json_set_text(entry, "gpus", ranges_label(&rank->gpus).text);
    if (rank->script)
        json_set_flag(entry, "script", true);
    if (rank->incomplete)
        json_set_flag(entry, "incomplete", true);
    if (!rank->thread_count)
        return;
    array_each (thread, &rank->busy) {
        waited += max64(thread->waited, 0);
        timed += thread->waited >= 0;
    }
    json_set_number(entry, "threads", rank->thread_count);
    json_set_number(entry, "busy", (int64_t)rank->busy.count);
    if (timed || !rank->busy.count)
        json_set_number(entry, "waited_percent", (waited / max64(timed, 1) + 5) / 10);
}

void placement_summarize(json_object *entries, struct placement_summary *summary)
{
    json_each (entry, entries) {
        summary->scripts += json_flag(entry, "script");
        summary->ranks += !json_flag(entry, "script");
        summary->on_gpus += json_text(entry, "gpus") != NULL;
        summary->busy |= json_number(entry, "busy", 0) > 0;
        summary->inconclusive |= json_flag(entry, "incomplete") || json_list(entry, "findings");
    }
}

/* The fault that an earlier survey suspected can no longer be confirmed or ruled out. */
static void keep_entry(json_object *merged, json_object *entry)
{
    if (json_list(entry, "findings")) {
        if (json_flag(entry, "script"))
            return;
        json_object_object_del(entry, "findings");
        json_set_flag(entry, "incomplete", true);
    }
    json_append(merged, json_object_get(entry));
}

json_object *placement_merge(json_object *old, json_object *latest)
{
    json_object *merged = json_object_new_array();
    for (int scripts = 0; scripts <= 1; scripts++) {
        size_t before = json_length(merged);
        json_each (entry, latest)
            if (json_flag(entry, "script") == scripts)
                json_append(merged, json_object_get(entry));
        if (json_length(merged) > before)
            continue;
        json_each (entry, old)
            if (json_flag(entry, "script") == scripts)
                keep_entry(merged, entry);
    }
    if (!json_length(merged))
        json_drop(&merged);
    return merged;
}

bool placement_has_ranks(json_object *entries)
{
    struct placement_summary summary = {0};
    placement_summarize(entries, &summary);
    return summary.ranks > 0;
}

void placement_approve(const struct placement_summary *summary, struct findings *found)
{
    auto_buf struct buf whose = {0};
    if (summary->inconclusive || !(summary->ranks + summary->scripts) ||
        findings_have_family(found, FAMILY_BINDING, SEVERITY_INFO))
        return;
    if (summary->ranks)
        buf_printf(&whose, "%zu %s", summary->ranks, text_plural(summary->ranks, "rank", "ranks"));
    else
        buf_puts(&whose, "the job's busy processes");
    findings_add(found, CODE_BINDING_OK, SEVERITY_INFO, BLAME_JOB, "the binding of %s is fine%s",
                 buf_text(&whose),
                 summary->busy ? "; if the job is slow, look elsewhere"
                               : " for one thread each; no busy thread was seen");
}

static char *draw(const char *shape, const char *list)
{
    auto_ranges struct ranges cpus = {0};
    auto_buf struct buf map = {0};
    ranges_parse(&cpus, list);
    buf_puts(&map, "[");
    for (const char *at = shape; *at; at += *at != '\0') {
        auto_ranges struct ranges core = {0};
        auto_free char *own = xalloc(strndup(at, strcspn(at, "/|")));
        ranges_parse(&core, own);
        array_each (range, &core)
            for (uint32_t cpu = range->first; cpu <= range->last && cpu < MAX_CPUS; cpu++)
                buf_puts(&map, ranges_has(&cpus, cpu) ? "B" : ".");
        at += strcspn(at, "/|");
        buf_puts(&map, *at == '/' ? "/" : *at ? "][" : "]");
    }
    return *shape ? buf_take(&map) : NULL;
}

static int64_t digest_of(const char *shape, json_object *entries)
{
    uint64_t hash = text_hash(TEXT_HASH_START, shape, strlen(shape) + 1);
    json_each (entry, entries) {
        const char *cpus = text_or(json_text(entry, "cpus"), ""),
                   *gpus = text_or(json_text(entry, "gpus"), "");
        hash = text_hash(hash + json_flag(entry, "script"), cpus, strlen(cpus) + 1);
        hash = text_hash(hash, gpus, strlen(gpus) + 1);
    }
    return (int64_t)(hash & MAX_NUMBER);
}

static json_object *find_layout(json_object *layouts, const char *shape, json_object *entries)
{
    int64_t digest = digest_of(shape, entries);
    for (size_t i = 0; i < json_length(layouts) && i < MAX_FOLDED; i++)
        if (json_number(json_object_array_get_idx(layouts, i), "digest", -1) == digest)
            return json_object_array_get_idx(layouts, i);
    json_object *layout = json_append_object(layouts);
    json_set_number(layout, "digest", digest);
    json_set_list(layout, "nodes");
    json_object *rows = json_set_list(layout, "rows");
    json_each (entry, entries) {
        json_object *row = json_append_object(rows);
        auto_free char *map = draw(shape, json_text(entry, "cpus"));
        json_set_list(row, "ranks");
        json_set_text(row, "cpus", json_text(entry, "cpus"));
        json_set_text(row, "map", map);
        if (json_text(entry, "gpus"))
            json_set_text(row, "gpus", json_text(entry, "gpus"));
        if (json_flag(entry, "script"))
            json_set_flag(row, "script", true);
    }
    return layout;
}

void layouts_add(json_object *layouts, const char *node, const char *shape, json_object *entries)
{
    static const char *const measures[] = {"threads", "busy", "waited_percent"};
    json_object *layout =
        json_length(entries) ? find_layout(layouts, text_or(shape, ""), entries) : NULL;
    json_object *rows = json_list(layout, "rows");
    json_append(json_list(layout, "nodes"), json_object_new_string(node));
    for (size_t i = 0; i < json_length(rows) && i < json_length(entries); i++) {
        json_object *row = json_object_array_get_idx(rows, i),
                    *entry = json_object_array_get_idx(entries, i);
        json_append(json_list(row, "ranks"), json_object_new_int64(json_number(entry, "rank", 0)));
        for (size_t j = 0; j < COUNT(measures); j++)
            if (json_number(entry, measures[j], -1) >= 0)
                json_set_number(
                    row, measures[j],
                    max64(json_number(row, measures[j], 0), json_number(entry, measures[j], 0)));
    }
}

void layouts_finish(json_object *layouts)
{
    json_each (layout, layouts) {
        auto_names struct names nodes = {0};
        json_object *rows = json_list(layout, "rows");
        json_names(layout, "nodes", &nodes);
        json_set_hostlist(layout, "nodes", &nodes);
        json_object_object_del(layout, "digest");
        json_each (row, rows) {
            auto_ranges struct ranges ranks = {0};
            json_object *numbers = json_list(row, "ranks");
            json_each (number, numbers)
                ranges_add(&ranks, (uint32_t)json_object_get_int64(number),
                           (uint32_t)json_object_get_int64(number));
            auto_free char *list = ranges_text(&ranks);
            json_set_text(row, "ranks", list);
        }
    }
}

static void name_ranks(json_object *row, char name[40])
{
    const char *ranks = text_or(json_text(row, "ranks"), "");
    if (json_flag(row, "script")) {
        snprintf(name, 40, "script");
        return;
    }
    int length = snprintf(name, 40, "%s ", strpbrk(ranks, ",-") ? "ranks" : "rank");
    text_clean(name + length, 40 - (size_t)length, ranks);
}

static void render_row(json_object *row, const char *prefix, int width, struct buf *out)
{
    char name[40], cpus[400], gpus[200];
    const char *map = text_or(json_text(row, "map"), "");
    int64_t threads = json_number(row, "threads", 0), busy = json_number(row, "busy", 0);
    name_ranks(row, name);
    text_set(cpus, json_text(row, "cpus"));
    buf_printf(out, "%s  %-*s  %.*s  %s %s", prefix, width, name, (int)strspn(map, "[]/.B"), map,
               strpbrk(cpus, ",-") ? "CPUs" : "CPU", cpus);
    text_set(gpus, json_text(row, "gpus"));
    if (*gpus)
        buf_printf(out, "; %s %s", strpbrk(gpus, ",-") ? "GPUs" : "GPU", gpus);
    if (threads)
        buf_printf(out, "; %lld of %lld %s busy", (long long)busy, (long long)threads,
                   text_plural((uint64_t)threads, "thread", "threads"));
    if (busy && json_number(row, "waited_percent", -1) >= 0)
        buf_printf(out, ", waiting %lld%% of the time",
                   (long long)json_number(row, "waited_percent", 0));
    buf_puts(out, "\n");
}

void layouts_render(json_object *layouts, const char *prefix, size_t most, struct buf *out)
{
    size_t rows_seen = 0;
    json_each (layout, layouts) {
        json_object *rows = json_list(layout, "rows");
        char nodes[400], name[40];
        int width = 0;
        text_set(nodes, json_text(layout, "nodes"));
        if (*nodes && rows_seen < most)
            buf_printf(out, "%son %s:\n", prefix, nodes);
        json_each (row, rows) {
            name_ranks(row, name);
            width = (int)max64(width, (int64_t)strlen(name));
        }
        json_each (row, rows)
            if (rows_seen++ < most)
                render_row(row, prefix, width, out);
    }
    if (rows_seen > most)
        buf_printf(out, "%sand %zu more rows; `rollcall binding` shows all\n", prefix,
                   rows_seen - most);
}
