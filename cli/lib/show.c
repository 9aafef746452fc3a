/* Text from the hub's replies, and the table of checks. */
#include "cli/lib/show.h"

#include "base/text.h"
#include "cli/lib/table.h"
#include "proto/report.h"

const char *safe_text(const char *raw)
{
    static char texts[8][2048];
    static size_t next;
    char *text = texts[next++ % COUNT(texts)];
    text_clean(text, sizeof texts[0], raw);
    return text;
}

void show_checks(json_object *result, FILE *out)
{
    struct table table = {0};
    CLEANUP(health_report_free) struct health_report health = {0};
    codec_decode(&health_results_schema, &health, result, NULL);
    array_each (check, &health.checks) {
        const struct cell cells[] = {{.text = safe_text(check->name)},
                                     {.text = safe_text(check->status)},
                                     {.text = safe_text(check->detail)}};
        /* A check that is skipped with no detail has nothing configured. */
        if (!text_equal(check->status, "skipped") || text_or(check->detail, NULL))
            table_add(&table, cells, COUNT(cells));
    }
    table_print(&table, "", out);
}
