/* What the kernel's log says lately of killed processes and bad memory.
 *
 * Users choose the names in these lines, so only a line's fixed start is trusted, and numbers are
 * taken from after the name.
 */
#pragma once

#include "base/buf.h"

struct oom_kill {
    int64_t time;          /* when the line was read */
    int64_t pid, uid, job; /* uid is -1 and job 0 if the log does not say */
    bool by_limit;         /* a cgroup met its limit; otherwise the node ran out */
    int64_t resident, usage, limit;
    char name[20];
};

/* Start it as {.fd = -1}. */
struct klog {
    int fd;
    struct buf unread;
    struct oom_kill coming; /* from the lines before the kill's own */
    struct oom_kill kills[64];
    size_t kill_count; /* ever; the oldest are overwritten */
    int64_t uncorrected_at;
};

/* Takes in what has been logged since the last call. The first call skips the past. */
void klog_read(struct klog *log, const char *root, int64_t now);
void klog_close(struct klog *log);

/* One record of /dev/kmsg, or a bare message. */
void klog_take(struct klog *log, const char *line, int64_t now);
