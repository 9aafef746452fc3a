/* What the checks of mounts and of the site's expectations share. */
#pragma once

#include "config/expected.h"
#include "health/check.h"

/* The probe, once it has an answer. Otherwise NULL, and the result is incomplete or unknown. */
struct probe *site_ask(struct check_pass *pass, struct check_result *result,
                       const struct question *question);

/* The number of a user or a group. False as for site_ask. */
bool site_user(struct check_pass *pass, struct check_result *result, const char *name, int64_t *id);
bool site_group(struct check_pass *pass, struct check_result *result, const char *name,
                int64_t *id);

/* One part cannot be judged. The check is unknown, and what the other parts found still counts. */
PRINTF(2) void site_doubt(struct check_result *result, const char *format, ...);

/* A `fail` is the node's; a warning is nobody's for certain. */
PRINTF(5)
struct finding *site_report(struct check_result *result, const char *code, enum severity severity,
                            const char *subject, const char *summary, ...);

/* Says how many things were looked at. With none, the check is skipped without a word. */
void site_conclude(struct check_result *result, size_t count, const char *one, const char *many);

/* An absolute path as openat wants it under a root. */
static inline const char *site_relative(const char *path)
{
    return text_or(path + strspn(path, "/"), ".");
}
