/* Probes, name look-ups and findings for checks that cover several items. */
#include "health/site.h"

#include <grp.h>
#include <pwd.h>

#define NAME_INTERVAL HOUR

struct probe *site_probe(struct check_pass *pass, struct check_result *result,
                         const struct probe_request *request)
{
    struct probe *probe = probes_ask(&check_state_of(pass)->probes, request, pass->now);
    if (!probe)
        site_unknown(result, "there is no room for a probe of %s", request->subject);
    else if (!probe->answers)
        result->incomplete = true;
    return probe && probe->answers ? probe : NULL;
}

static int find_user(int root, const char *name, int64_t timeout, void *id)
{
    (void)root, (void)timeout;
    const struct passwd *user = getpwnam(name);
    *(int64_t *)id = user ? user->pw_uid : 0;
    return user ? 0 : -ENOENT;
}

static int find_group(int root, const char *name, int64_t timeout, void *id)
{
    (void)root, (void)timeout;
    const struct group *group = getgrnam(name);
    *(int64_t *)id = group ? group->gr_gid : 0;
    return group ? 0 : -ENOENT;
}

static bool find_name(struct check_pass *pass, struct check_result *result, probe_work *work,
                      const char *name, int64_t *id)
{
    *id = 0;
    if (text_equal(name, "root") || text_parse_number(name, id) == 0)
        return true;
    struct probe_request request = {work,      name, 0, NAME_INTERVAL, pass->config->probe_timeout,
                                    sizeof *id};
    struct probe *probe = site_probe(pass, result, &request);
    if (!probe)
        return false;
    if (probe->error) {
        probe->due = min64(probe->due, pass->now + MINUTE);
        site_unknown(result, "the %s \"%s\" is not known", work == find_user ? "user" : "group",
                     name);
    }
    *id = *(const int64_t *)probe->answer;
    return !probe->error;
}

bool site_user(struct check_pass *pass, struct check_result *result, const char *name, int64_t *id)
{
    return find_name(pass, result, find_user, name, id);
}

bool site_group(struct check_pass *pass, struct check_result *result, const char *name, int64_t *id)
{
    return find_name(pass, result, find_group, name, id);
}

void site_unknown(struct check_result *result, const char *format, ...)
{
    auto_buf struct buf text = {0};
    if (result->status == CHECK_UNKNOWN)
        buf_printf(&text, "%s; ", result->detail);
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    text_set(result->detail, buf_text(&text));
    result->status = CHECK_UNKNOWN;
}

struct finding *site_report(struct check_result *result, const char *code, enum severity severity,
                            const char *subject, const char *summary, ...)
{
    auto_buf struct buf text = {0};
    va_list arguments;
    va_start(arguments, summary);
    buf_vprintf(&text, summary, arguments);
    va_end(arguments);
    struct finding *finding =
        findings_add(&result->findings, code, severity,
                     severity == SEVERITY_FAIL ? BLAME_NODE : BLAME_UNKNOWN, "%s", buf_text(&text));
    finding_set_subject(finding, subject);
    return finding;
}

void site_summarize(struct check_result *result, size_t count, const char *one, const char *many)
{
    if (result->status == CHECK_UNKNOWN)
        return;
    if (!count)
        result->status = CHECK_SKIPPED;
    else if (result->findings.count)
        check_describe(result, "%s", result->findings.at[0].summary);
    else
        check_describe(result, "%zu %s", count, text_plural(count, one, many));
}
