#include "finding/finding.h"

#include "base/text.h"

#define MAX_LINE 1024
#define MAX_ADVICE_BYTES 4096

const char *const severity_names[] = {"info", "warn", "fail"};
const char *const blame_names[] = {"unknown", "job", "node", "module", "site"};

/* Takes over `text`. If that is NULL for lack of memory, the slot keeps its value. */
static void set_owned(char **slot, char *text)
{
    if (!text)
        return;
    free(*slot);
    *slot = text;
}

static void set_line(char **slot, const char *text)
{
    char line[MAX_LINE];
    text_set(line, text);
    set_owned(slot, text_copy(line));
}

static void format_line(char **slot, const char *format, va_list arguments)
{
    auto_buf struct buf text = {0};
    buf_vprintf(&text, format, arguments);
    if (!text.failed)
        set_line(slot, buf_text(&text));
}

struct finding *findings_add(struct findings *list, const char *code, enum severity severity,
                             enum blame blame, const char *summary, ...)
{
    struct finding fresh = {.severity = severity, .blame = blame};
    text_set(fresh.code, code);
    va_list arguments;
    va_start(arguments, summary);
    format_line(&fresh.summary, summary, arguments);
    va_end(arguments);

    struct finding *finding = fresh.summary ? array_push(list) : NULL;
    if (finding)
        *finding = fresh;
    else
        free(fresh.summary);
    return finding;
}

struct finding *findings_copy(struct findings *list, const struct finding *finding)
{
    struct finding from = *finding;
    unsigned failures = alloc_failures();
    struct finding *copy =
        findings_add(list, from.code, from.severity, from.blame, "%s", from.summary);
    if (!copy)
        return NULL;
    text_replace(&copy->subject, from.subject);
    text_replace(&copy->advice, from.advice);
    text_replace(&copy->nodes, from.nodes);
    text_replace(&copy->ranks, from.ranks);
    array_each (evidence, &from.evidence) {
        if (evidence->text)
            finding_set_text(copy, evidence->name, evidence->text);
        else
            finding_set_number(copy, evidence->name, evidence->number);
    }
    if (alloc_failures() == failures)
        return copy;
    findings_remove(list, list->count - 1);
    return NULL;
}

void findings_append(struct findings *list, const struct findings *more)
{
    array_each (finding, more)
        findings_copy(list, finding);
}

struct finding *findings_find(const struct findings *list, const char *code)
{
    array_each (finding, list)
        if (text_equal(finding->code, code))
            return finding;
    return NULL;
}

bool findings_reach(const struct findings *list, enum severity severity)
{
    array_each (finding, list)
        if (finding->severity >= severity)
            return true;
    return false;
}

void findings_remove(struct findings *list, size_t position)
{
    struct finding *finding = &list->at[position];
    free(finding->subject);
    free(finding->summary);
    free(finding->advice);
    free(finding->nodes);
    free(finding->ranks);
    finding_clear_evidence(finding);
    memmove(finding, finding + 1, (--list->count - position) * sizeof *finding);
}

void findings_sort(struct findings *list)
{
    for (size_t i = 1; i < list->count; i++) {
        struct finding moved = list->at[i];
        size_t j = i;
        for (; j && list->at[j - 1].severity < moved.severity; j--)
            list->at[j] = list->at[j - 1];
        list->at[j] = moved;
    }
}

void findings_free(struct findings *list)
{
    while (list->count)
        findings_remove(list, list->count - 1);
    free(list->at);
    list->at = NULL;
}

void finding_summarize(struct finding *finding, const char *summary, ...)
{
    va_list arguments;
    va_start(arguments, summary);
    if (finding)
        format_line(&finding->summary, summary, arguments);
    va_end(arguments);
}

void finding_advise(struct finding *finding, const char *advice, ...)
{
    auto_free char *line = NULL;
    va_list arguments;
    va_start(arguments, advice);
    format_line(&line, advice, arguments);
    va_end(arguments);
    if (!finding || !line || !*line || strlen(text_or(finding->advice, "")) > MAX_ADVICE_BYTES)
        return;
    set_owned(&finding->advice,
              finding->advice ? text_format("%s\n%s", finding->advice, line) : text_copy(line));
}

void finding_advise_lines(struct finding *finding, const char *lines)
{
    for (const char *at = text_or(lines, ""); *at;) {
        size_t length = strcspn(at, "\n");
        finding_advise(finding, "%.*s", (int)length, at);
        at += length + (at[length] != '\0');
    }
}

void finding_set_subject(struct finding *finding, const char *subject)
{
    if (finding && subject && *subject)
        set_line(&finding->subject, subject);
}

void finding_set_nodes(struct finding *finding, const char *hostlist)
{
    if (!finding || !hostlist)
        return;
    /* A list is never cut short, so it is cleaned at its own length. */
    size_t size = strlen(hostlist) + 1;
    char *nodes = alloc_checked(malloc(size));
    if (nodes)
        text_clean(nodes, size, hostlist);
    set_owned(&finding->nodes, nodes);
}

void finding_set_ranks(struct finding *finding, const struct ranges *ranks)
{
    if (!finding)
        return;
    free(finding->ranks);
    finding->ranks = ranks->count ? ranges_text(ranks) : NULL;
}

const struct evidence *finding_evidence(const struct finding *finding, const char *name)
{
    array_each (evidence, &finding->evidence)
        if (text_equal(evidence->name, name))
            return evidence;
    return NULL;
}

static struct evidence *evidence_slot(struct finding *finding, const char *name)
{
    if (!finding)
        return NULL;
    struct evidence *slot = (struct evidence *)finding_evidence(finding, name);
    if (!slot && finding->evidence.count < MAX_EVIDENCE && (slot = array_push(&finding->evidence)))
        text_set(slot->name, name);
    return slot;
}

void finding_set_text(struct finding *finding, const char *name, const char *text)
{
    char *line = NULL;
    set_line(&line, text);
    struct evidence *slot = line ? evidence_slot(finding, name) : NULL;
    if (slot)
        set_owned(&slot->text, line);
    else
        free(line);
}

void finding_set_number(struct finding *finding, const char *name, int64_t number)
{
    struct evidence *slot = evidence_slot(finding, name);
    if (slot) {
        text_replace(&slot->text, NULL);
        slot->number = number;
    }
}

void finding_clear_evidence(struct finding *finding)
{
    array_each (evidence, &finding->evidence)
        free(evidence->text);
    free(finding->evidence.at);
    finding->evidence.at = NULL;
    finding->evidence.count = 0;
}

bool finding_alike(const struct finding *a, const struct finding *b)
{
    return text_equal(a->code, b->code) && text_equal(a->subject, b->subject);
}

bool finding_is_fault(const struct finding *finding)
{
    return finding->severity == SEVERITY_FAIL &&
           (finding->blame == BLAME_NODE || finding->blame == BLAME_MODULE);
}

void finding_render(const struct finding *finding, struct buf *out)
{
    buf_printf(out, "rollcall: %s [%s]\n", finding->summary, finding->code);
    for (const char *at = text_or(finding->advice, ""); *at;) {
        size_t length = strcspn(at, "\n");
        /* Only a finding's own line may end in a bracket, and a hostlist can end this one. */
        const char *stop = length && at[length - 1] == ']' ? " ." : "";
        buf_printf(out, "rollcall:   %.*s%s\n", (int)length, at, stop);
        at += length + (at[length] != '\0');
    }
}

void findings_render(const struct findings *list, struct buf *out)
{
    array_each (finding, list)
        finding_render(finding, out);
}

bool findings_have(const struct findings *list, const char *prefix, enum severity severity)
{
    array_each (finding, list)
        if (text_after(finding->code, prefix) && finding->severity >= severity)
            return true;
    return false;
}

bool findings_have_family(const struct findings *list, enum code_family family,
                          enum severity severity)
{
    array_each (finding, list)
        if (code_family(finding->code) == family && finding->severity >= severity)
            return true;
    return false;
}

void findings_drop(struct findings *list, const char *prefix)
{
    for (size_t i = list->count; i-- > 0;)
        if (text_after(list->at[i].code, prefix))
            findings_remove(list, i);
}
