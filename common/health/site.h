/* Helpers for checks that cover several items, such as the blocks of the site's config. */
#pragma once

#include "config/expected.h"
#include "health/check.h"

/* The probe, once it has an answer. Otherwise NULL, and the result is incomplete or unknown. */
struct probe *site_probe(struct check_pass *pass, struct check_result *result,
                         const struct probe_request *request);

/* Looks up a user's id in a probe. If it returns false, the result is incomplete or unknown. */
bool site_user(struct check_pass *pass, struct check_result *result, const char *name, int64_t *id);

/* Looks up a group's id in the same way. */
bool site_group(struct check_pass *pass, struct check_result *result, const char *name,
                int64_t *id);

/* Makes the check unknown because of one item. The other items' findings still count. */
PRINTF(2) void site_unknown(struct check_result *result, const char *format, ...);

/* Adds a finding about one item. A `fail` is blamed on the node; a warning's blame is unknown. */
PRINTF(5)
struct finding *site_report(struct check_result *result, const char *code, enum severity severity,
                            const char *subject, const char *summary, ...);

/* Sets the detail to the first finding, or to the number of items. Skips a check with none. */
void site_summarize(struct check_result *result, size_t count, const char *one, const char *many);

/* Makes an absolute path relative, for openat under a root. */
static inline const char *site_relative(const char *path)
{
    return text_or(path + strspn(path, "/"), ".");
}
