/* Parses slurmd's log, from its file or from the journal. */
#include "node/health/slurmd_log.h"

#include <ctype.h>
#include <time.h>

#include "base/buf.h"

/* Returns 0 for a time in none of the formats that slurmd and journalctl write. */
static int64_t parse_time(const char *line, int64_t now)
{
    if (isdigit((unsigned char)*line))
        return min64(strtoll(line, NULL, 10), INT64_MAX / SECOND) * SECOND;
    struct tm time = {.tm_isdst = -1};
    const char *rest = strptime(line, "[%Y-%m-%dT%T", &time);
    if (rest) {
        struct tm zone = {0};
        if (strptime(rest + strspn(rest, ".0123456789"), "%z", &zone))
            return (timegm(&time) - zone.tm_gmtoff) * SECOND;
        return mktime(&time) * SECOND;
    }
    localtime_r(&(time_t){now / SECOND}, &time);
    time.tm_isdst = -1;
    if (!strptime(line, "[%b %d %T", &time))
        return 0;
    struct tm year_before = time;
    year_before.tm_year--;
    int64_t when = mktime(&time) * SECOND;
    return when > now + DAY ? mktime(&year_before) * SECOND : when;
}

/* The text after "error: " if slurmd itself logged the line. slurmstepd writes to the same file
 * and quotes users' text, but puts "[JOB.STEP]" after the time. */
static const char *error_text(const char *line)
{
    const char *end = strstr(line, *line == '[' ? "] " : "]: ");
    const char *text = end ? strchr(end, ' ') + 1 : NULL;
    if (text && *text == '[' && *line != '[' && strchr(text, 'T') == text + strlen("[YYYY-MM-DD"))
        text = text_after(strchr(text, ']'), "] "); /* slurmd's own time, in the journal */
    return text_after(text_or(text_after(text, "slurmd: "), text), "error: ");
}

/* The job is "[job 7]" in older releases of Slurm, and "JobId=7" or a SLUID in newer ones. */
static void search_line(const char *line, int64_t since, int64_t now,
                        struct script_failure *failure)
{
    const char *text = error_text(line);
    const char *job = text_or(text_after(text, "[job "), text_after(text, "JobId="));
    job = text_or(job, text_after(text, "SLUID="));
    const char *epilog = job ? strstr(job, " epilog failed status=") : NULL;
    const char *script = job && !epilog ? strstr(job, " prolog failed status=") : epilog;
    if (!script)
        return;
    int64_t when = parse_time(line, now);
    failure->undated |= !when;
    if (!when || when / SECOND < since / SECOND)
        return;
    const char *status = strchr(script, '=') + 1;
    failure->found = true;
    snprintf(failure->summary, sizeof failure->summary,
             "%s error: it failed for job %.*s with status %.*s", epilog ? "Epilog" : "Prolog",
             (int)min64((int64_t)strcspn(job, "] "), 24), job,
             (int)min64((int64_t)strspn(status, "0123456789:"), 16), status);
}

void slurmd_log_search(FILE *log, int64_t since, int64_t now, struct script_failure *failure)
{
    auto_free char *line = NULL;
    for (size_t size = 0; getline(&line, &size, log) > 0;)
        search_line(line, since, now, failure);
}

char *slurmd_log_path(const char *pattern, const char *node, const char *host)
{
    auto_buf struct buf path = {0};
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '%' && (at[1] == 'n' || at[1] == 'h'))
            buf_puts(&path, *++at == 'n' ? node : host);
        else
            buf_add(&path, at, 1);
    }
    return xstrdup(buf_text(&path));
}
