/* Counts the kernel's log lines by class, and makes findings of them. */
#include "klog/summary.h"

#include "klog/scrub.h"

#define WARNING_LIFETIME HOUR

/* NVIDIA's driver names the process that was on the GPU: "Xid ...: 79, pid=7, name=app, GPU has".
 * A node's findings are shown to all users, so the name is left out. */
static void keep_line(struct klog_summary_entry *entry, const char *message)
{
    const char *name = text_after(message, "NVRM: ") ? strstr(message, ", name=") : NULL;
    auto_free char *shorter =
        name ? text_format("%.*s%s", (int)(name - message), message, log_skip_xid_name(name))
             : NULL;
    text_set(entry->line, name ? shorter : message);
}

const struct klog_summary_entry *klog_summary_take(struct klog_summary *summary,
                                                   const struct log_class *class,
                                                   const char *message, int64_t time)
{
    struct klog_summary_entry *entry = summary->entries;
    bool fatal = class->severity == SEVERITY_FAIL;
    if (class->blame == BLAME_JOB)
        return NULL;
    while (
        entry < summary->entries + summary->count &&
        (!text_equal(entry->class.code, class->code) || entry->class.severity != class->severity))
        entry++;
    if (entry == summary->entries + COUNT(summary->entries))
        return NULL;
    bool fresh = entry == summary->entries + summary->count,
         counts = !fresh && entry->count >= class->after;
    summary->count += fresh;
    if (fresh ||
        (!(fatal && counts) && time - (counts ? entry->last : entry->first) > WARNING_LIFETIME))
        *entry = (struct klog_summary_entry){.class = *class, .first = time};
    if (!fatal || !counts) /* the first fatal line is the cause, and the rest follow from it */
        keep_line(entry, message);
    entry->last = time;
    return ++entry->count >= class->after ? entry : NULL;
}

void klog_summary_clear(struct klog_summary *summary, const char *code)
{
    for (size_t i = summary->count; i-- > 0;)
        if (summary->entries[i].class.severity == SEVERITY_FAIL &&
            text_equal(summary->entries[i].class.code, code))
            summary->entries[i] = summary->entries[--summary->count];
}

void klog_summary_findings(const struct klog_summary *summary, int64_t since, int64_t now,
                           struct findings *out)
{
    for (const struct klog_summary_entry *entry = summary->entries;
         entry < summary->entries + summary->count; entry++) {
        const struct log_class *class = &entry->class;
        bool fatal = class->severity == SEVERITY_FAIL;
        if (entry->count < class->after || entry->last < since ||
            (!fatal && now - entry->last > WARNING_LIFETIME))
            continue;
        struct finding *finding = findings_add(out, class->code, class->severity, class->blame,
                                               "the kernel logged \"%s\"", entry->line);
        finding_set_subject(finding, fatal ? NULL : "warning");
        finding_set_number(finding, "log_lines", entry->count);
        if (class->names_process) /* its owner is not known, so only admins see it */
            finding_set_number(finding, "uid", 0);
        if (fatal)
            finding_advise(finding, "This lasts until the node reboots, or an admin resumes it.");
    }
}

void klog_summary_to_json(const struct klog_summary *summary, json_object *list)
{
    for (const struct klog_summary_entry *entry = summary->entries;
         entry < summary->entries + summary->count; entry++) {
        json_object *item = json_append_object(list);
        json_set_text(item, "code", entry->class.code);
        json_set_text(item, "severity", severity_names[entry->class.severity]);
        json_set_flag(item, "of_node", entry->class.blame == BLAME_NODE);
        json_set_flag(item, "names_process", entry->class.names_process);
        json_set_number(item, "after", entry->class.after);
        json_set_text(item, "line", entry->line);
        json_set_number(item, "count", entry->count);
        json_set_number(item, "first", entry->first);
        json_set_number(item, "last", entry->last);
    }
}

void klog_summary_from_json(struct klog_summary *summary, json_object *list)
{
    for (size_t i = 0; i < json_length(list) && summary->count < COUNT(summary->entries); i++) {
        json_object *item = json_object_array_get_idx(list, i);
        struct klog_summary_entry *entry = &summary->entries[summary->count++];
        *entry = (struct klog_summary_entry){
            {.severity =
                 text_equal(json_text(item, "severity"), "fail") ? SEVERITY_FAIL : SEVERITY_WARN,
             .blame = json_flag(item, "of_node") ? BLAME_NODE : BLAME_UNKNOWN,
             .after = (int)json_number(item, "after", 0),
             .names_process = json_flag(item, "names_process")},
            .count = json_number(item, "count", 0),
            .first = json_number(item, "first", 0),
            .last = json_number(item, "last", 0)};
        text_set(entry->class.code, json_text(item, "code"));
        text_set(entry->line, json_text(item, "line"));
    }
}
