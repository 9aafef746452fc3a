#include "klog/excerpt.h"

#include "base/text.h"
#include "klog/scrub.h"

#define LOOK_BACK (10 * MINUTE)
#define BURST_GAP MINUTE
#define LINES_BEFORE 25
#define LATEST_LINES 15

void log_excerpt_take(struct log_excerpt *excerpt, const char *message, int64_t time)
{
    struct log_class class = {0};
    bool fault = log_classify(excerpt->config, &excerpt->reader, message, &class) &&
                 findings_have(excerpt->findings, class.code, class.severity);
    char *text = log_scrub(message);
    struct excerpt_line *last = excerpt->count ? &excerpt->at[excerpt->count - 1] : NULL;
    if (last && text_equal(last->line.text, text) && time - last->line.time < BURST_GAP) {
        last->line.repeats++;
        free(text);
        return;
    }
    *array_push(excerpt) = (struct excerpt_line){{time, text, fault && text}, class.severity};
}

/* The first line of the latest burst of faults, or NULL. A warning displaces only an old failure.
 */
static const struct excerpt_line *find_anchor(const struct log_excerpt *excerpt)
{
    const struct excerpt_line *anchor = NULL;
    int64_t latest = 0;
    array_each (entry, excerpt) {
        if (!entry->line.fault)
            continue;
        int64_t gap = entry->line.time - latest;
        if (!anchor || entry->severity > anchor->severity ||
            gap > (entry->severity == anchor->severity ? BURST_GAP : LOOK_BACK))
            anchor = entry;
        if (entry->severity == anchor->severity)
            latest = entry->line.time;
    }
    return anchor;
}

void log_excerpt_finish(struct log_excerpt *excerpt, struct fault_capture *capture)
{
    const struct excerpt_line *anchor = find_anchor(excerpt);
    int64_t since = min64(excerpt->began, anchor ? anchor->line.time : INT64_MAX) - LOOK_BACK;
    int64_t total = 0, before = 0;
    array_each (entry, excerpt) {
        if (entry == anchor)
            before = total;
        total += entry->line.text && entry->line.time >= since;
    }
    int64_t first =
        max64(min64(anchor ? before - LINES_BEFORE : total, total - MAX_CAPTURED_LINES), 0);
    int64_t position = 0;
    array_each (entry, excerpt) {
        struct captured_line *line = &entry->line;
        if (line->time < since) {
            free(line->text);
        } else if (!line->text) {
            capture->withheld += 1 + line->repeats;
        } else {
            if ((position >= first && position < first + MAX_CAPTURED_LINES - LATEST_LINES) ||
                position >= total - LATEST_LINES) {
                *array_push(&capture->lines) = *line;
            } else {
                capture->dropped += 1 + line->repeats;
                free(line->text);
            }
            position++;
        }
    }
    free(excerpt->at);
    excerpt->at = NULL;
    excerpt->count = 0;
}
