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

static struct node_layout *find_layout(struct layouts *layouts, const char *shape,
                                       json_object *entries)
{
    int64_t digest = digest_of(shape, entries);
    for (size_t i = 0; i < layouts->count && i < MAX_FOLDED; i++)
        if (layouts->at[i].digest == digest)
            return &layouts->at[i];
    struct node_layout *layout = array_push(layouts);
    layout->digest = digest;
    json_each (entry, entries) {
        struct layout_row *row = array_push(&layout->rows);
        text_replace(&row->cpus, json_text(entry, "cpus"));
        text_replace(&row->gpus, json_text(entry, "gpus"));
        row->map = draw(shape, row->cpus);
        row->script = json_flag(entry, "script");
        row->threads = row->busy = row->waited_percent = -1;
    }
    return layout;
}

void layouts_add(struct layouts *layouts, const char *node, const char *shape, json_object *entries)
{
    if (!json_length(entries))
        return;
    struct node_layout *layout = find_layout(layouts, text_or(shape, ""), entries);
    names_add(&layout->members, node);
    for (size_t i = 0; i < layout->rows.count && i < json_length(entries); i++) {
        struct layout_row *row = &layout->rows.at[i];
        json_object *entry = json_object_array_get_idx(entries, i);
        uint32_t rank = (uint32_t)json_number(entry, "rank", 0);
        ranges_add(&row->ranks, rank, rank);
        row->threads = max64(row->threads, json_number(entry, "threads", -1));
        row->busy = max64(row->busy, json_number(entry, "busy", -1));
        row->waited_percent = max64(row->waited_percent, json_number(entry, "waited_percent", -1));
    }
}

void layouts_finish(struct layouts *layouts)
{
    array_each (layout, layouts) {
        layout->nodes = hostlist_fold(&layout->members);
        names_free(&layout->members);
    }
}

static void name_ranks(const struct layout_row *row, char name[40])
{
    auto_free char *ranks = ranges_text(&row->ranks);
    if (row->script) {
        snprintf(name, 40, "script");
        return;
    }
    int length = snprintf(name, 40, "%s ", strpbrk(ranks, ",-") ? "ranks" : "rank");
    text_clean(name + length, 40 - (size_t)length, ranks);
}

static void render_row(const struct layout_row *row, const char *prefix, int width, struct buf *out)
{
    char name[40], cpus[400], gpus[200];
    const char *map = text_or(row->map, "");
    int64_t threads = max64(row->threads, 0), busy = max64(row->busy, 0);
    name_ranks(row, name);
    text_set(cpus, row->cpus);
    buf_printf(out, "%s  %-*s  %.*s  %s %s", prefix, width, name, (int)strspn(map, "[]/.B"), map,
               strpbrk(cpus, ",-") ? "CPUs" : "CPU", cpus);
    text_set(gpus, row->gpus);
    if (*gpus)
        buf_printf(out, "; %s %s", strpbrk(gpus, ",-") ? "GPUs" : "GPU", gpus);
    if (threads)
        buf_printf(out, "; %lld of %lld %s busy", (long long)busy, (long long)threads,
                   text_plural((uint64_t)threads, "thread", "threads"));
    if (busy && row->waited_percent >= 0)
        buf_printf(out, ", waiting %lld%% of the time", (long long)row->waited_percent);
    buf_puts(out, "\n");
}

void layouts_render(const struct layouts *layouts, const char *prefix, size_t most, struct buf *out)
{
    size_t rows_seen = 0;
    array_each (layout, layouts) {
        char nodes[400], name[40];
        int width = 0;
        text_set(nodes, layout->nodes);
        if (*nodes && rows_seen < most)
            buf_printf(out, "%son %s:\n", prefix, nodes);
        array_each (row, &layout->rows) {
            name_ranks(row, name);
            width = (int)max64(width, (int64_t)strlen(name));
        }
        array_each (row, &layout->rows)
            if (rows_seen++ < most)
                render_row(row, prefix, width, out);
    }
    if (rows_seen > most)
        buf_printf(out, "%sand %zu more rows; `rollcall binding` shows all\n", prefix,
                   rows_seen - most);
}
