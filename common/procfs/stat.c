/* The one parser of /proc/PID/stat. */
#include "procfs/stat.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

/* Field numbers, as in proc(5). */
enum {
    PARENT = 4,
    SESSION = 6,
    FLAGS = 9,
    MINOR_FAULTS = 10,
    MAJOR_FAULTS = 12,
    USER_TIME = 14,
    CHILDREN_USER_TIME = 16,
    CHILDREN_SYSTEM_TIME = 17,
    THREADS = 20,
    STARTED = 22,
    RESIDENT = 24,
    IGNORED_SIGNALS = 33,
    PROCESSOR = 39,
    EXIT_STATUS = 52
};

bool proc_stat_parse(const char *text, struct proc_stat *stat)
{
    /* A name may hold spaces, newlines and parentheses, so it ends at the last of those. */
    const char *name = strchr(text, '('), *end = strrchr(text, ')');
    uint64_t fields[EXIT_STATUS + 1] = {0}, ticks = 0, reaped = 0;
    *stat = (struct proc_stat){.state = 'X'};
    if (!name || !end || end < name || end[1] != ' ' || !end[2])
        return false;
    char *at = (char *)end + 3;
    for (int field = PARENT; field <= EXIT_STATUS; field++)
        fields[field] = strtoull(at, &at, 10);
    for (int field = USER_TIME; field <= CHILDREN_SYSTEM_TIME; field++)
        ticks += fields[field] & (MAX_NUMBER >> 4);
    for (int field = CHILDREN_USER_TIME; field <= CHILDREN_SYSTEM_TIME; field++)
        reaped += fields[field] & (MAX_NUMBER >> 4);
    *stat = (struct proc_stat){.pid = (int)strtol(text, NULL, 10),
                               .parent = (int)fields[PARENT],
                               .session = (int)fields[SESSION],
                               .threads = (int)fields[THREADS],
                               .state = end[2],
                               .flags = (uint32_t)fields[FLAGS],
                               .cpu = (int64_t)ticks * SECOND / sysconf(_SC_CLK_TCK),
                               .reaped_cpu = (int64_t)reaped * SECOND / sysconf(_SC_CLK_TCK),
                               .minor_faults = (int64_t)(fields[MINOR_FAULTS] & MAX_NUMBER),
                               .major_faults = (int64_t)(fields[MAJOR_FAULTS] & UINT32_MAX),
                               .resident =
                                   (int64_t)(fields[RESIDENT] & UINT32_MAX) * sysconf(_SC_PAGESIZE),
                               .processor = (int)fields[PROCESSOR],
                               .started = (int64_t)(fields[STARTED] & MAX_NUMBER),
                               .ignored_signals = fields[IGNORED_SIGNALS],
                               .exit_status = (int)fields[EXIT_STATUS]};
    memcpy(stat->name, name + 1, (size_t)min64(end - name - 1, sizeof stat->name - 1));
    return true;
}

/* The kernel sets PF_EXITING before the status, so until the end a 0 may mean "not yet". */
bool proc_stat_has_exit_status(const struct proc_stat *stat)
{
    return stat->pid && (stat->state == 'Z' || stat->state == 'X' ||
                         (stat->flags & PF_EXITING && stat->exit_status));
}

bool proc_stat_read(struct proc_stat *stat, int dir, const char *path, ...)
{
    char file[PATH_MAX], text[2048];
    va_list arguments;
    va_start(arguments, path);
    vsnprintf(file, sizeof file, path, arguments);
    va_end(arguments);
    auto_close int fd = openat(dir, file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    text[max64(fd < 0 ? 0 : read(fd, text, sizeof text - 1), 0)] = '\0';
    return proc_stat_parse(text, stat);
}
