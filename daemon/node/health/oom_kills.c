#include "node/health/oom_kills.h"

#include <stdio.h>

#include "base/text.h"

static const char *last_of(const char *text, const char *mark)
{
    const char *last = NULL;
    for (const char *at = text; (at = strstr(at, mark)); at++)
        last = at + strlen(mark);
    return last;
}

static int64_t number_after(const char *text, const char *mark, int64_t otherwise)
{
    const char *at = last_of(text, mark);
    return at && *at >= '0' && *at <= '9' ? min64(strtoll(at, NULL, 10), INT64_MAX / (4 * KB))
                                          : otherwise;
}

static void take_kill(struct oom_kills *log, const char *rest, bool by_limit, int64_t now)
{
    char *end;
    struct oom_kill kill = {.time = now, .pid = strtoll(rest, &end, 10)};
    const char *name = text_after(end, " ("), *after = last_of(end, ") total-vm:");
    if (!name || !after || after < name + strlen(") total-vm:"))
        return;
    if (!log->pending.pid || log->pending.pid == kill.pid) {
        kill.owner = log->pending.owner;
        kill.usage = log->pending.usage;
        kill.limit = log->pending.limit;
        by_limit |= log->pending.by_limit;
    }
    snprintf(kill.name, sizeof kill.name, "%.*s", (int)(after - name - (int)strlen(") total-vm:")),
             name);
    kill.by_limit = by_limit;
    kill.uid = number_after(after, "UID:", -1);
    kill.resident =
        KB * (number_after(after, "anon-rss:", 0) + number_after(after, "file-rss:", 0) +
              number_after(after, "shmem-rss:", 0));
    log->kills[log->kill_count++ % COUNT(log->kills)] = kill;
    log->pending = (struct oom_kill){0};
}

/* "oom-kill:constraint=CONSTRAINT_MEMCG,...,task_memcg=/.../job_12/step_0/...,task=a,pid=1,uid=0"
 */
static void take_summary(struct oom_kills *log, const char *rest)
{
    const char *group = strstr(rest, "task_memcg=");
    log->pending.by_limit = text_after(rest, "CONSTRAINT_MEMCG");
    log->pending.pid = number_after(rest, ",pid=", 0);
    if (group)
        log->pending.owner = cgroup_owner_of_path(group, strcspn(group, ","));
}

void oom_kills_take(struct oom_kills *log, const char *message, int64_t now)
{
    const char *rest;
    const char *limited = text_after(message, "Memory cgroup out of memory: ");
    const char *verdict = limited ? limited : text_after(message, "Out of memory: ");
    if ((rest = text_after(verdict ? verdict : message, "Killed process "))) {
        take_kill(log, rest, limited, now);
    } else if (text_after(verdict, "Kill process ")) {
        /* Before Linux 5.0, the cause is on this line and not on the "Killed process" line. */
        log->pending.by_limit = limited;
    } else if ((rest = text_after(message, "oom-kill:constraint="))) {
        take_summary(log, rest);
    } else if (text_after(message, "memory: usage ")) {
        log->pending = (struct oom_kill){.usage = KB * number_after(message, "usage ", 0),
                                         .limit = KB * number_after(message, "limit ", 0)};
    }
}
